"""graspd installed outside the checkout. Its dependencies are borrowed from the tests' own environment."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.worker.support import write_study

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def what_the_image_copies():
    """So this also shows that the Dockerfile copies all that a build needs."""
    Path("src").mkdir()
    for line in (ROOT / "Dockerfile").read_text().splitlines():
        for name in line.split()[1:-1] if line.startswith("COPY ") else ():
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, Path("src", name))
    return "./src"


def git_url():
    if not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [what_the_image_copies, git_url])
def test_an_installed_copy_runs_a_study(source):
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    run(*PIP, "wheel", "--no-deps", "--no-build-isolation", source())
    run(*PIP, "--python", "env/bin/python", "install", "--no-deps", "--no-compile", *Path().glob("graspd-*.whl"))
    site = next(Path("env/lib").glob("python*/site-packages")).resolve()
    # A plain path: the editable install's own hook in that folder is not followed.
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert run("env/bin/python", "-c", "import graspd_migrations as m; print(m.__file__)").startswith(str(site))
    assert "3 of 3 (3 complete)" in run("env/bin/graspd", "run", write_study("print('value=1')", max_trials=3))
    assert (site / "graspd_server/dashboard/static/index.html").exists()
