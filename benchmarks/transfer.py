"""Seconds to move a study in and out with the `graspd` command: python -m benchmarks.transfer"""

import argparse
import csv
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil

from benchmarks.optuna_copy import copy_to_optuna, write_journal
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


def write_results(path, trials):
    rng = random.Random(0)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*SPACE, "loss"])
        for _ in range(trials):
            optimizer = rng.choice(["sgd", "adam"])
            numbers = [10 ** rng.uniform(-5, -1), rng.random(), rng.randrange(7) / 10, rng.randint(1, 8)]
            momentum = rng.uniform(0, 0.99) if optimizer == "sgd" else None
            writer.writerow([*numbers, rng.choice([32, 64, 128]), optimizer, momentum, rng.gauss(), rng.random()])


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
    for name in ("a", "b"):
        (directory / f"{name}.json").write_text(json.dumps({"name": name, "objective": "loss", "space": SPACE}))
    jobs = {
        "import CSV": ["import", directory / "results.csv", directory / "a.json"],
        "export CSV": ["export", "a", "-o", directory / "out.csv"],
        "export JSON Lines": ["export", "a", "-o", directory / "out.jsonl"],
        "import JSON Lines": ["import", directory / "out.jsonl", directory / "b.json"],
        "export archive": ["export", "a", "-o", directory / "out.graspd"],
        "import archive": ["import", directory / "out.graspd", "c"],
    }
    commands = {label: [*GRASPD, *arguments] for label, arguments in jobs.items()}
    commands["`study.dataframe()`"] = [sys.executable, "-c", "import graspd; graspd.Client().study('a').dataframe()"]
    for label, arguments in commands.items():
        # A fresh coordinator each time, so that its memory is that of this job.
        with ServeProcess(database) as server:
            yield label, measure(arguments, server)
    with ServeProcess(database) as server, Client(server.url, TOKEN) as client:
        copy_to_optuna(client.study("a"), directory / "optuna.db")
    with ServeProcess(database) as server:
        yield "import Optuna's database", measure([*GRASPD, "import", directory / "optuna.db", "d"], server)
    write_journal(directory / "optuna.log", trials)
    with ServeProcess(database) as server, Client(server.url, TOKEN) as client:
        yield "import Optuna's journal", measure([*GRASPD, "import", directory / "optuna.log", "e"], server)
        assert [info.counts.complete for info in client.studies()] == [trials] * 5


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=1, help="the median of so many is shown")
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    results = {}
    for _ in range(options.rounds):
        with ExitStack() as stack:
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            database = stack.enter_context(Cluster()).new_database() if options.postgres else directory / "graspd.db"
            for label, figures in one_round(directory, database, options.trials):
                results.setdefault(label, []).append(figures)
    print("| Job | Seconds | Command, MiB | Coordinator, MiB |\n|---|---|---|---|")
    for label, rounds in results.items():
        seconds, command, coordinator = map(statistics.median, zip(*rounds, strict=True))
        print(f"| {label} | {seconds:.1f} | {command:.0f} | {coordinator:.0f} |")


if __name__ == "__main__":
    main()
