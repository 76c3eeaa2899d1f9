"""Problems with several objectives or with constraints, scored by hypervolume or by the best feasible loss."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.arena.contenders import InProcess, Optuna
from benchmarks.arena.play import finishing
from benchmarks.arena.problems import Params, Space, draw, table


@dataclass(frozen=True)
class Tradeoff:
    """`measure` gives the objectives, then the constraints, which are met at 0 or below.
    `reference` bounds the hypervolume; with one objective it is any loss worse than all feasible ones."""

    space: Space
    measure: Callable[[Params], list[float]]
    reference: list[float]
    constraints: int = 0


def _box(*ranges: tuple[float, float]) -> Space:
    return {f"x{i}": {"type": "float", "low": low, "high": high} for i, (low, high) in enumerate(ranges)}


def zdt3(dim: int) -> Tradeoff:
    """Zitzler, Deb and Thiele's third problem, whose front is in pieces."""

    def measure(p: Params) -> list[float]:
        first, *rest = p.values()
        g = 1 + 9 * np.mean(rest)
        return [first, g - math.sqrt(first * g) - first * math.sin(10 * math.pi * first)]

    return Tradeoff(_box(*[(0.0, 1.0)] * dim), measure, [1.1, 4.0])


def dtlz2(dim: int) -> Tradeoff:
    """Three objectives whose front is an eighth of a sphere."""

    def measure(p: Params) -> list[float]:
        a, b, *rest = p.values()
        a, b, radius = a * math.pi / 2, b * math.pi / 2, 1 + sum((x - 0.5) ** 2 for x in rest)
        return [radius * math.cos(a) * math.cos(b), radius * math.cos(a) * math.sin(b), radius * math.sin(a)]

    return Tradeoff(_box(*[(0.0, 1.0)] * dim), measure, [1.1] * 3)


def kursawe() -> Tradeoff:
    """Two objectives of three variables, one of them rugged."""

    def measure(p: Params) -> list[float]:
        x = np.array(list(p.values()))
        return [-10 * np.exp(-0.2 * np.hypot(x[:-1], x[1:])).sum(), (np.abs(x) ** 0.8 + 5 * np.sin(x**3)).sum()]

    return Tradeoff(_box(*[(-5.0, 5.0)] * 3), measure, [-10.0, 5.0])


def gramacy() -> Tradeoff:
    """A linear loss on the unit square, behind a wavy constraint."""

    def measure(p: Params) -> list[float]:
        x, y = p.values()
        return [x + y, 1.5 - x - 2 * y - 0.5 * math.sin(2 * math.pi * (x * x - 2 * y)), x * x + y * y - 1.5]

    return Tradeoff(_box((0.0, 1.0), (0.0, 1.0)), measure, [2.0], 2)


def pressure_vessel() -> Tradeoff:
    """The cheapest cylindrical tank of a given volume whose walls are thick enough."""

    def measure(p: Params) -> list[float]:
        shell, head, r, length = p.values()
        cost = 0.6224 * shell * r * length + 1.7781 * head * r**2 + shell**2 * (3.1661 * length + 19.84 * r)
        return [cost, 0.0193 * r - shell, 0.00954 * r - head, 1_296_000 - math.pi * r**2 * (length + 4 / 3 * r)]

    return Tradeoff(_box((0.0625, 6.1875), (0.0625, 6.1875), (10.0, 200.0), (10.0, 200.0)), measure, [1e6], 3)


def network(dataset: str, cost: str, limited: bool, family: str = "HPOLib") -> Tradeoff:
    """A table's mean loss against a cost: as a second objective, or `limited` to what the cheapest fifth spend."""
    tables = table(family, dataset), table(family, dataset, cost)
    rng = np.random.default_rng(0)

    def both(p: Params) -> np.ndarray:
        return np.array([np.mean(each.repeats(p)) for each in tables])

    sample = np.array([both(draw(tables[0].space, rng)) for _ in range(2000)])
    if not limited:
        return Tradeoff(tables[0].space, lambda p: both(p).tolist(), np.median(sample, axis=0).tolist())
    limit = [0.0, np.quantile(sample[:, 1], 0.2)]
    return Tradeoff(tables[0].space, lambda p: (both(p) - limit).tolist(), [sample[:, 0].max()], 1)


SUITE = {
    "objectives/protein-size": lambda: network("protein_structure", "model_size", False),
    "objectives/parkinsons-time": lambda: network("parkinsons_telemonitoring", "train_time", False),
    "objectives/zdt3-5d": lambda: zdt3(5),
    "objectives/dtlz2-6d": lambda: dtlz2(6),
    "held-out/parkinsons-size": lambda: network("parkinsons_telemonitoring", "model_size", False),
    "held-out/protein-time": lambda: network("protein_structure", "train_time", False),
    "held-out/imagenet-latency": lambda: network("imagenet", "latency", False, "NASBench201"),
    "held-out/kursawe": kursawe,
    "constraints/slice-size": lambda: network("slice_localization", "model_size", True),
    "constraints/protein-time": lambda: network("protein_structure", "train_time", True),
    "constraints/gramacy": gramacy,
    "constraints/vessel": pressure_vessel,
}


def hypervolume(gaps: np.ndarray) -> float:
    """The volume of the union of boxes that reach from the origin to each row, summed slice by slice."""
    if gaps.shape[1] == 1:
        return float(gaps.max())
    gaps = gaps[np.argsort(-gaps[:, 0])]
    depths = gaps[:, 0] - np.append(gaps[1:, 0], 0)
    return float(sum(depth * hypervolume(gaps[: i + 1, 1:]) for i, depth in enumerate(depths)))


def _ours(sampler: str, problem: Tradeoff, seed: int, budget: int) -> tuple[Any, Any]:
    m = len(problem.reference)
    names = [f"m{i}" for i in range(m + problem.constraints)]
    bounds = [f"{name} <= 0" for name in names[m:]]
    ours = InProcess(sampler, problem.space, seed, budget, objective=names[:m], constraints=bounds)
    return ours.ask, lambda trial, values: ours.report(trial, dict(zip(names, values, strict=True)))


def _optuna(sampler: str, problem: Tradeoff, seed: int, budget: int) -> tuple[Any, Any]:
    m = len(problem.reference)
    peer = Optuna(sampler, problem.space, seed, budget, objectives=m)

    def tell(trial: Any, values: list[float]) -> None:
        for i, excess in enumerate(values[m:]):
            trial.set_constraint(str(i), excess)
        peer.study.tell(trial, values[:m])

    return peer.ask, tell


def play(contender: str, problem: Tradeoff, seed: int, budget: int, workers: int) -> dict[str, Any]:
    """One study. Its loss is minus the hypervolume, which with one objective ranks as the best feasible loss does."""
    peer = {"optuna-tpe": "TPESampler", "optuna-gp": "GPSampler"}.get(contender)
    ask, tell = _optuna(peer, problem, seed, budget) if peer else _ours(contender, problem, seed, budget)
    m = len(problem.reference)
    front, gains = np.zeros((1, m)), []
    for finished, (trial, params) in enumerate(finishing(ask, budget, workers, np.random.default_rng([seed, 1]))):
        values = [float(value) for value in problem.measure(params)]
        tell(trial, values)
        gap = np.maximum(np.subtract(problem.reference, values[:m]), 0)
        if max(values[m:], default=0) <= 0 and gap.all() and not (front >= gap).all(axis=1).any():
            front = np.vstack([front[(front > gap).any(axis=1)], gap])
            gains.append([finished, -hypervolume(front)])
    return {"gains": gains}
