"""Study files with real scripts, and workers as real processes."""

import json
import subprocess
import textwrap
from pathlib import Path

import psutil

from graspd_worker.flags import Shutdown
from graspd_worker.hardware import plan_slots
from graspd_worker.job import Job, Source
from graspd_worker.pool import Pool
from tests.support import GRASPD, eventually, spec

PRELUDE = """\
import json, os, signal, subprocess, sys, time
from pathlib import Path

def note(name, text=""):
    Path(f"{name}.{os.getpid()}").write_text(str(text))
    os.replace(f"{name}.{os.getpid()}", name)

def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.01)

"""


WAITS = 'note("started"); wait_for("go"); print("value=1")'


def write_study(script, run=None, *, name="s", function=False, **settings):
    """`script` is a program or, with `function`, a module that defines `objective`."""
    Path(f"{name}_job.py").write_text(PRELUDE + textwrap.dedent(script))
    target = {"function": f"{name}_job:objective"} if function else {"command": f"{{python}} {name}_job.py"}
    document = spec(name=name, **{"max_trials": 1, **settings}, run=target | (run or {}))
    Path(f"{name}.json").write_text(json.dumps(document))
    return f"{name}.json"


def run_pool(client, file, slots, limits):
    """A worker inside this process."""
    source = Source.from_file(Path(file), [])
    job = Job(client.create_study(source.spec), source.recipe, Path("trials"))
    pool = Pool([job], plan_slots(slots, 0), limits, Shutdown(1))
    pool.run(lambda _: None)
    return pool


def noted(name):
    eventually(Path(name).exists, 60)
    return Path(name).read_text()


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def attempts(trial):
    return [attempt.state for attempt in trial.attempts]


class Command(subprocess.Popen):
    """A graspd command in the background."""

    def __init__(self, log, *arguments, **options):
        self.log = log
        with log.open("w") as file:
            super().__init__([*GRASPD, *map(str, arguments)], stdout=file, stderr=file, **options)

    @property
    def output(self):
        return self.log.read_text()

    def ends(self, status=0):
        assert self.wait(120) == status, self.output
        assert "Traceback" not in "".join(line for line in self.output.splitlines() if not line.startswith("  | "))
        return self.output
