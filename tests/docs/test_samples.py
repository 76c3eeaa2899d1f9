"""Runs each page's code blocks in order, as one shell script in an empty folder with a copy of examples/.

A block marked `file=NAME` is saved under that name, and one marked `not-run` is left out.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support import ROOT, preloaded

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w+) *(.*?)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def script_of(page):
    parts = []
    for language, mark, code in BLOCK.findall(page.read_text()):
        if mark.startswith("file="):
            parts.append(f"cat > {mark.removeprefix('file=')} <<'END_OF_BLOCK'\n{code}END_OF_BLOCK")
        elif language == "python" and not mark:
            parts.append(f"python - <<'END_OF_BLOCK'\n{code}END_OF_BLOCK")
        elif language == "sh" and not mark:
            parts.append(code)
    return "\n".join(parts)


def label(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "benchmarks" not in label(page) and script_of(page)], ids=label
)
def test_the_samples_run(page, request):
    if "<!-- needs a coordinator -->" in page.read_text():
        request.getfixturevalue("url")
    shutil.copytree(ROOT / "examples", "examples", ignore=shutil.ignore_patterns("graspd*", "node_modules"))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    if page.name != "quickstart.md":  # one page tests the installed command itself
        path = f"{preloaded.command().parent}{os.pathsep}{path}"
    with open("output", "w") as output:
        shell = subprocess.Popen(
            ["bash", "-euxo", "pipefail", "-c", script_of(page)],
            env=os.environ | {"PATH": path},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        assert shell.wait() == 0, Path("output").read_text()[-3000:]
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)


@pytest.mark.parametrize("page", PAGES, ids=label)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", BLOCK.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []
