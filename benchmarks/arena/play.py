"""Runs studies on simulated workers, and keeps the runs as JSON lines."""

import heapq
import json
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.arena.problems import Params, Problem
from benchmarks.arena.suites import Suite

Runs = dict[str, list[dict[str, Any]]]
PEERS = Path(__file__).parent / "peers"


def finishing(ask: Any, budget: int, workers: int, rng: np.random.Generator) -> Iterator[tuple[Any, Params]]:
    """Keeps the workers busy with trials that take unequal times, and yields each one as it ends."""
    running: list[tuple[float, int, Any, Params]] = []
    now, asked = 0.0, 0
    for _ in range(budget):
        while asked < budget and len(running) < workers:
            heapq.heappush(running, (now + rng.lognormal(0, 0.5), asked, *ask()))
            asked += 1
        now, _, handle, params = heapq.heappop(running)
        yield handle, params


def play(factory: Any, problem: Problem, seed: int, budget: int, workers: int) -> dict[str, Any]:
    """One study, scored by the best true loss tried or, if the problem says so, by that of the best-looking trial."""
    rng = np.random.default_rng([seed, 1])
    optimizer = factory(problem.space, seed, budget)
    evaluating, best, gains = 0.0, np.inf, []
    started = time.perf_counter()
    for finished, (handle, params) in enumerate(finishing(optimizer.ask, budget, workers, rng)):
        before = time.perf_counter()
        repeats = problem.repeats(params)
        evaluating += time.perf_counter() - before
        measured = repeats[int(rng.random() * len(repeats))] if repeats else None
        optimizer.tell(handle, measured)
        if repeats and (mark := measured if problem.by_report else np.mean(repeats)) < best:
            best = mark
            gains.append([finished, float(np.mean(repeats))])
    return {"gains": gains, "ask_ms": round(1000 * (time.perf_counter() - started - evaluating) / budget, 2)}


def load(path: Path) -> Runs:
    runs = defaultdict(list)
    for line in path.read_text().splitlines() if path.exists() else []:
        run = json.loads(line)
        runs[run["problem"]].append(run)
    return dict(runs)


def record(
    factory: Any, path: Path, suite: Suite, seeds: int, budget: int = 100, workers: int = 5, game: Any = play
) -> Runs:
    """Adds to `path` the runs that it lacks, so that an interrupted benchmark resumes, and returns the suite's."""
    path.parent.mkdir(parents=True, exist_ok=True)
    done = load(path)
    with path.open("a") as out, threadpool_limits(1):
        for name, make in suite.items():
            missing = sorted(set(range(seeds)) - {run["seed"] for run in done.get(name, [])})
            problem = make() if missing else None
            for seed in missing:
                result = game(factory, problem, seed, budget, workers)
                setting = {"problem": name, "seed": seed, "budget": budget, "workers": workers}
                print(json.dumps(setting | result), file=out, flush=True)
    return {name: runs for name, runs in load(path).items() if name in suite}
