"""No Docker engine is assumed: the file's commands and environment run as plain processes."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from graspd import Client
from tests.support import GRASPD, ROOT, TOKEN, free_port

pytestmark = pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not installed")


def compose_config(**variables):
    Path("empty").touch()  # so that a developer's own .env is not read
    command = [
        "docker-compose",
        "--file",
        ROOT / "docker-compose.yml",
        "--env-file",
        Path("empty").resolve(),
        "--profile",
        "gpu",
    ]
    return subprocess.run([*command, "config"], env=os.environ | variables, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("given", "missing"), [("GRASPD_TOKEN", "POSTGRES_PASSWORD"), ("POSTGRES_PASSWORD", "GRASPD_TOKEN")]
)
def test_there_is_no_default_secret(given, missing):
    assert f"set {missing} in .env" in compose_config(**{given: "x"}).stderr


def test_the_services_run_a_study(cluster):
    rendered = compose_config(POSTGRES_PASSWORD="secret", GRASPD_TOKEN=TOKEN)
    assert rendered.returncode == 0, rendered.stderr
    port, text = free_port(), json.dumps(YAML(typ="safe").load(rendered.stdout)["services"])
    for inside, outside in {
        "8750": str(port),
        "postgresql://graspd:secret@postgres:5432/graspd": cluster.new_database(),
        "//coordinator:": "//127.0.0.1:",
        "0.0.0.0": "127.0.0.1",
        "/study/": f"{ROOT}/examples/worked/",
    }.items():
        assert inside in text
        text = text.replace(inside, outside)
    services = json.loads(text)
    assert services["gpu-worker"]["command"] == services["worker"]["command"]

    def start(name, **options):
        return subprocess.Popen(
            [*GRASPD, *services[name]["command"]], env=os.environ | services[name]["environment"], **options
        )

    health_check = [sys.executable, *services["coordinator"]["healthcheck"]["test"][2:]]
    assert subprocess.run(health_check, capture_output=True).returncode
    coordinator = start("coordinator", stdout=subprocess.PIPE)
    try:
        assert coordinator.stdout.readline().startswith(b"Coordinator at ")
        subprocess.run(health_check, check=True)
        assert [worker.wait() for worker in [start("worker"), start("worker")]] == [0, 0]
        with Client(f"http://127.0.0.1:{port}", TOKEN) as client:
            assert client.study("worked").info().counts.complete == 150
    finally:
        coordinator.terminate()
        coordinator.communicate()
        assert coordinator.returncode == 0
