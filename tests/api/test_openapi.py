import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import TOKEN, spec


@pytest.mark.both_databases
def test_schemathesis_finds_no_server_error(client, url):
    study = client.create_study(spec())
    study.ask(count=3)
    study.tell(0, 1.0)
    # Real names let generated requests get past the 404. Calls that may wait are told not to.
    Path("schemathesis.toml").write_text(
        '[parameters]\n"path.name" = "s"\n"path.number" = 1\n"body.wait_seconds" = 0\n"query.wait_seconds" = 0\n'
    )
    options = "--phases fuzzing --max-examples 15 --seed 1 --exclude-method DELETE --suppress-health-check all"
    options += " --exclude-path /v1/archives"  # its body is gzip, which schemathesis cannot make
    checks = "not_a_server_error,response_schema_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{url}/openapi.json", *options.split()]
    done = subprocess.run(
        [*command, "--checks", checks, "-H", f"Authorization: Bearer {TOKEN}"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-6000:]
    assert study.info().spent > 3, "no generated ask reached the study"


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
