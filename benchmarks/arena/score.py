"""How many trials does one optimizer need to match another?"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.stats import gmean, rankdata

from benchmarks.arena.play import Runs
from benchmarks.arena.problems import Problem, from_unit
from benchmarks.arena.suites import PROBLEMS


def curves(runs: list[dict[str, Any]], budget: int) -> np.ndarray:
    best = np.full((len(runs), budget), np.inf)
    for row, run in zip(best, runs, strict=True):
        for finished, value in run["gains"]:
            row[finished:] = value
    return best


def speedup(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The budget over the trials in which the stronger side passes the weaker's end; below 1 if we are weaker."""
    budget = ours.shape[1]
    ranks = rankdata(np.vstack([ours, theirs])).reshape(-1, budget)
    a, b = ranks[: len(ours)].mean(axis=0), ranks[len(ours) :].mean(axis=0)
    if a[-1] < b[-1]:
        return float(budget / (np.argmax(a < b[-1]) + 1))
    if b[-1] < a[-1]:
        return float((np.argmax(b < a[-1]) + 1) / budget)
    return float((np.argmax(b == b[-1]) + 1) / (np.argmax(a == a[-1]) + 1))


def ends_ahead(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The share of pairs of runs in which our final loss is lower; a tie counts half."""
    a, b = ours[:, -1, None], theirs[:, -1]
    return float(np.mean((a < b) + 0.5 * (a == b)))


def centre_loss(problem: Problem) -> float:
    """Every side is credited with the centre, so that starting there is no win by itself."""
    if problem.by_report or any(spec["type"] == "choice" for spec in problem.space.values()):
        return np.inf
    repeats = problem.repeats({name: from_unit(spec, 0.5) for name, spec in problem.space.items()})
    return float(np.mean(repeats)) if repeats else np.inf


def duel(ours: Runs, theirs: Runs) -> dict[str, tuple[float, float]]:
    """Speed-up and share of runs ending ahead, on each problem that both sides have run."""
    return {name: (speedup(a, b), ends_ahead(a, b)) for name, a, b in _shared(ours, theirs)}


def interval(ours: Runs, theirs: Runs) -> str:
    """Where the mean speed-up lies in 90% of redraws of both sides' runs, on these same problems."""
    rng = np.random.default_rng(0)
    redrawn = [
        [speedup(rng.choice(a, len(a)), rng.choice(b, len(b))) for _ in range(400)] for _, a, b in _shared(ours, theirs)
    ]
    low, high = np.quantile(gmean(redrawn), [0.05, 0.95])
    return f"{low:.2f} to {high:.2f}"


def _shared(ours: Runs, theirs: Runs) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for name in (name for name in ours if name in theirs):
        settings = {(run["budget"], run["workers"]) for run in ours[name] + theirs[name]}
        if len(settings) > 1:
            raise SystemExit(f"{name}: both sides need the same budget and number of workers")
        free = centre_loss(PROBLEMS[name]()) if name in PROBLEMS else np.inf
        a, b = (np.minimum(curves(side[name], ours[name][0]["budget"]), free) for side in (ours, theirs))
        yield name, a, b


def cell(results: dict[str, tuple[float, float]], prefix: str = "") -> str:
    """The geometric mean speed-up and the mean share, over the problems whose name starts with `prefix`."""
    chosen = [result for name, result in results.items() if name.startswith(prefix)]
    if not chosen:
        return ""
    ratios, shares = zip(*chosen, strict=True)
    return f"{gmean(ratios):.2f} ({np.mean(shares):.0%})"


def print_table(header: list[str], rows: list[list[str]]) -> None:
    """Prints Markdown that also lines up in a terminal."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in [header, ["-" * width for width in widths], *rows]:
        print("| " + " | ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)) + " |")
    print(flush=True)
