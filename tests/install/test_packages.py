"""graspd installed outside the checkout. Its dependencies are borrowed from the tests' own environment."""

import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support import ROOT

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def wheel_of_what_the_image_copies():
    """So this also shows that the Dockerfile copies all that a build needs."""
    Path("src").mkdir()
    for line in (ROOT / "Dockerfile").read_text().splitlines():
        for name in line.split()[1:-1] if line.startswith("COPY ") else ():
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, Path("src", name))
    run(*PIP, "wheel", "--no-deps", "./src")
    return str(next(Path().glob("graspd-*.whl")))


def git_url():
    if not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel_of_what_the_image_copies, git_url])
def test_an_installed_copy_runs_a_study(source):
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    run(*PIP, "--python", "env/bin/python", "install", "--no-deps", source())
    site = next(Path("env/lib").glob("python*/site-packages")).resolve()
    # A plain path: the editable install's own hook in that folder is not followed.
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert run("env/bin/python", "-c", "import graspd_migrations as m; print(m.__file__)").startswith(str(site))
    shutil.copytree(ROOT / "examples/worked", "worked", ignore=shutil.ignore_patterns("graspd*"))
    run("env/bin/graspd", "run", "worked/study.yaml")
    assert json.loads(run("env/bin/graspd", "status", "--json"))["counts"]["complete"] == 150
    assert (site / "graspd_server/dashboard/static/index.html").exists()
