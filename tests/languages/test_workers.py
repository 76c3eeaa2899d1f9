"""The example workers, against a real coordinator."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import ROOT

EXAMPLES = ROOT / "examples"
WORKERS = {
    "shell": ("curl", "sh", EXAMPLES / "shell/worker.sh"),
    "javascript": ("node", "node", EXAMPLES / "javascript/worker.mjs"),
}


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=150, **options)


def succeed(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_solved(study):
    assert study.info().state == "done"
    trials = list(study.trials())
    assert len(trials) == 30
    for trial in trials:
        assert trial.value == pytest.approx((trial.params["x"] - 1) ** 2 + (trial.params["y"] + 2) ** 2, rel=1e-12)


@pytest.fixture(params=WORKERS)
def language(request):
    need(WORKERS[request.param][0])
    return request.param


def test_two_workers_share_a_study(language, client):
    workers = [subprocess.Popen(WORKERS[language][1:], stdout=subprocess.PIPE, text=True) for _ in range(2)]
    printed = "".join(worker.communicate(timeout=150)[0] for worker in workers)
    assert [worker.returncode for worker in workers] == [0, 0]
    assert len(printed.splitlines()) == 30
    assert_solved(client.study(language))


def test_a_crash_fails_only_its_trial(language, client):
    _, interpreter, example = WORKERS[language]
    start, crash = {
        "shell": ("evaluate() {", " [ -e crashed ] || { : >crashed; return 7; }"),
        "javascript": (
            "evaluate({ x, y }) {",
            ' if (!globalThis.crashed) throw (globalThis.crashed = "exit status 7");',
        ),
    }[language]
    Path(example.name).write_text(example.read_text().replace(start, start + crash))
    succeed(interpreter, example.name)
    study = client.study(language)
    assert (study.trial(0).error, study.info().counts.complete) == ("exit status 7", 29)


def test_a_wrong_token_ends_the_worker_with_the_cause(language, url):
    done = run(*WORKERS[language][1:], env=os.environ | {"GRASPD_TOKEN": "wrong"})
    assert done.returncode
    assert "the token is not valid" in done.stderr


def test_a_generated_typescript_client_type_checks_and_completes_a_study(client, http):
    need("npm")
    for name in ("package.json", "tsconfig.json", "worker.ts"):
        shutil.copy(EXAMPLES / "typescript" / name, name)
    Path("openapi.json").write_bytes(http.get("/openapi.json").content)
    succeed("npm", "install", "--no-audit", "--no-fund", "--ignore-scripts", "--prefer-offline")
    succeed("npm", "run", "generate")
    succeed("npm", "run", "build")
    succeed("npm", "start")
    assert_solved(client.study("typescript"))

    # The types are real ones: a misspelt keyword does not compile.
    Path("worker.ts").write_text(Path("worker.ts").read_text().replace('=== "done"', '=== "over"'))
    assert "TS2367" in run("npm", "run", "build").stdout
