"""The convergence plot."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import rankdata

from benchmarks.arena.play import Runs
from benchmarks.arena.score import centre_loss, curves
from benchmarks.arena.suites import STANDARD


def standing(sides: dict[str, Runs], problem: str) -> list[np.ndarray]:
    """Each side's mean percentile by trial, among the best-so-far losses of all runs at all times."""
    free = centre_loss(STANDARD[problem]())
    each = [np.minimum(curves(runs[problem], 100), free) for runs in sides.values()]
    ranks = rankdata(np.vstack(each)).reshape(-1, 100)
    return [100 * part.mean(axis=0) / ranks.size for part in np.split(ranks, np.cumsum(list(map(len, each)))[:-1])]


def convergence(sides: dict[str, Runs], path: Path) -> None:
    families = sorted({name.split("/")[0] for name in STANDARD})
    figure = Figure(figsize=(13, 3.8), layout="constrained")
    panels = figure.subplots(1, len(families), sharey=True)
    for panel, family in zip(panels, families, strict=True):
        lines = np.mean([standing(sides, name) for name in STANDARD if name.startswith(family)], axis=0)
        for name, line in zip(sides, lines, strict=True):
            panel.plot(np.arange(1, 101), line, "-" if name in ("auto", "tpe", "grasp") else "--", label=name)
        panel.set(title=family, xlabel="trials finished", xlim=(1, 100), ylim=(0, 100))
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("percentile of best loss (lower is better)")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=100)
