import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import TOKEN, spec

# Real names let generated requests get past the 404. Calls that may wait are told not to.
SETTINGS = """
[parameters]
"path.name" = "s"
"path.number" = 1
"body.wait_seconds" = 0
"query.wait_seconds" = 0
"query.name" = "imported"

[[operations]]
include-method = "DELETE"
parameters = { "path.name" = "doomed" }
"""


@pytest.mark.both_databases
def test_schemathesis_finds_no_server_error(client, http, url):
    study = client.create_study(spec())
    study.ask(count=3)
    study.tell(0, 1.0)
    client.create_study(spec(name="doomed"))
    http.post("/v1/tokens", json={"name": "doomed", "role": "read"}).raise_for_status()
    Path("s.graspd").write_bytes(http.get("/v1/studies/s/archive").content)
    Path("schemathesis.toml").write_text(SETTINGS)
    options = "--phases fuzzing --max-examples 15 --seed 1 --suppress-health-check all"
    checks = "not_a_server_error,response_schema_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{url}/openapi.json", *options.split()]
    done = subprocess.run(
        [*command, "--checks", checks, "-H", f"Authorization: Bearer {TOKEN}"],
        env=os.environ | {"SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("fuzzed_archives.py"))},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-6000:]
    assert study.info().spent > 3, "no generated ask reached the study"
    names = {info.name for info in client.studies()}
    assert "imported" in names, "no generated archive was imported"
    assert "doomed" not in names
    assert "doomed" not in http.get("/v1/tokens").text


def test_every_described_route_but_the_public_ones_needs_the_token(http):
    described = http.get("/openapi.json").json()["paths"]
    guarded = [
        (method, path) for path in described for method, each in described[path].items() if "security" not in each
    ]
    assert len(guarded) > 20
    for method, path in guarded:
        reply = http.request(
            method, path.replace("{name}", "s").replace("{number}", "0"), headers={"Authorization": ""}
        )
        assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer"), path
