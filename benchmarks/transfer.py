"""Seconds to move a study in and out with the `graspd` command: python -m benchmarks.transfer"""

import argparse
import csv
import json
import os
import random
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from datetime import datetime, timedelta
from pathlib import Path

import optuna
import psutil
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution, distribution_to_json

from graspd import Client
from tests.support import GRASPD, TOKEN, ServeProcess
from tests.support.postgres import Cluster

SPACE = {
    "lr": {"type": "float", "low": 1e-5, "high": 1e-1, "log": True},
    "decay": {"type": "float", "low": 0, "high": 1},
    "dropout": {"type": "float", "low": 0, "high": 0.6, "step": 0.1},
    "layers": {"type": "int", "low": 1, "high": 8},
    "batch": {"type": "ordinal", "values": [32, 64, 128]},
    "optimizer": {"type": "choice", "values": ["sgd", "adam"]},
    "momentum": {"type": "float", "low": 0, "high": 0.99, "when": {"optimizer": ["sgd"]}},
    "shift": {"type": "normal"},
}
DISTRIBUTIONS = {
    "lr": FloatDistribution(1e-5, 1e-1, log=True),
    "decay": FloatDistribution(0, 1),
    "dropout": FloatDistribution(0, 0.6, step=0.1),
    "layers": IntDistribution(1, 8),
    "batch": CategoricalDistribution([32, 64, 128]),
    "optimizer": CategoricalDistribution(["sgd", "adam"]),
    "momentum": FloatDistribution(0, 0.99),
    "shift": FloatDistribution(-10, 10),
}


def results(trials):
    """Each a value for every parameter, None where it is inactive, and then a loss."""
    rng = random.Random(0)
    for _ in range(trials):
        optimizer = rng.choice(["sgd", "adam"])
        numbers = [10 ** rng.uniform(-5, -1), rng.random(), rng.randrange(7) / 10, rng.randint(1, 8)]
        momentum = rng.uniform(0, 0.99) if optimizer == "sgd" else None
        yield [*numbers, rng.choice([32, 64, 128]), optimizer, momentum, rng.gauss(), rng.random()]


def write_results(path, trials):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([[*SPACE, "loss"], *results(trials)])


def write_optuna(path, trials):
    """Optuna makes the tables and the study. Its trials are inserted here, as it would take many minutes over them."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    optuna.create_study(storage=f"sqlite:///{path}", study_name="d")
    spelt = {name: distribution_to_json(each) for name, each in DISTRIBUTIONS.items()}
    with closing(sqlite3.connect(path)) as database, database:
        for row, (*values, loss) in enumerate(results(trials), 1):
            times = [f"{datetime(2025, 1, 1) + timedelta(seconds=row + end)}.000000" for end in (0, 1)]
            database.execute("INSERT INTO trials VALUES (?, ?, 1, 'COMPLETE', ?, ?)", (row, row - 1, *times))
            database.execute("INSERT INTO trial_values VALUES (NULL, ?, 0, ?, 'FINITE')", (row, loss))
            params = [
                (row, name, each.to_internal_repr(value), spelt[name])
                for (name, each), value in zip(DISTRIBUTIONS.items(), values, strict=True)
                if value is not None
            ]
            database.executemany("INSERT INTO trial_params VALUES (NULL, ?, ?, ?, ?)", params)


def measure(arguments, server):
    """Seconds from the command's start to its exit, and the most MiB that it and the coordinator held."""
    environment = os.environ | {"GRASPD_URL": server.url, "GRASPD_TOKEN": TOKEN}
    started, peaks = time.perf_counter(), [0, 0]
    with subprocess.Popen(list(map(str, arguments)), env=environment, stdout=subprocess.DEVNULL) as command:
        watched = [psutil.Process(command.pid), psutil.Process(server.process.pid)]
        while command.poll() is None:
            peaks = [max(peak, each.memory_info().rss / 2**20) for peak, each in zip(peaks, watched, strict=True)]
            time.sleep(0.02)
    if command.returncode:
        raise SystemExit(f"{arguments} failed")
    return time.perf_counter() - started, *peaks


def one_round(directory, database, trials):
    write_results(directory / "results.csv", trials)
    write_optuna(directory / "optuna.db", trials)
    for name in ("a", "b"):
        (directory / f"{name}.json").write_text(json.dumps({"name": name, "objective": "loss", "space": SPACE}))
    jobs = {
        "import CSV": ["import", directory / "results.csv", directory / "a.json"],
        "export CSV": ["export", "a", "-o", directory / "out.csv"],
        "export JSON Lines": ["export", "a", "-o", directory / "out.jsonl"],
        "import JSON Lines": ["import", directory / "out.jsonl", directory / "b.json"],
        "export archive": ["export", "a", "-o", directory / "out.graspd"],
        "import archive": ["import", directory / "out.graspd", "c"],
        "import Optuna's database": ["import", directory / "optuna.db"],
    }
    commands = {label: [*GRASPD, *arguments] for label, arguments in jobs.items()}
    commands["`study.dataframe()`"] = [sys.executable, "-c", "import graspd; graspd.Client().study('a').dataframe()"]
    for label, arguments in commands.items():
        # A fresh coordinator each time, so that its memory is that of this job.
        with ServeProcess(database) as server:
            yield label, measure(arguments, server)
    with ServeProcess(database) as server, Client(server.url, TOKEN) as client:
        assert [info.counts.complete for info in client.studies()] == [trials] * 4


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=1, help="the median of so many is shown")
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    measured = {}
    for _ in range(options.rounds):
        with ExitStack() as stack:
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            database = stack.enter_context(Cluster()).new_database() if options.postgres else directory / "graspd.db"
            for label, figures in one_round(directory, database, options.trials):
                measured.setdefault(label, []).append(figures)
    print("| Job | Seconds | Command, MiB | Coordinator, MiB |\n|---|---|---|---|")
    for label, rounds in measured.items():
        seconds, command, coordinator = map(statistics.median, zip(*rounds, strict=True))
        print(f"| {label} | {seconds:.1f} | {command:.0f} | {coordinator:.0f} |")


if __name__ == "__main__":
    main()
