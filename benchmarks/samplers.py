"""The samplers beside their peers: python -m benchmarks.samplers [PART ...]

With no part named it prints the two main tables, `trials` and `thinking`. Peers' runs are read from
benchmarks/arena/peers, and any that are missing there are run. Peers are always timed afresh.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.arena import finalists, thinking, tradeoffs, warm
from benchmarks.arena.contenders import CONTENDERS
from benchmarks.arena.play import PEERS, Runs, load, record
from benchmarks.arena.plot import convergence
from benchmarks.arena.score import cell, curves, duel, interval, print_table
from benchmarks.arena.suites import SUITES

OURS = ("auto", "tpe", "grasp")
RIVALS = ("optuna-gp", "optuna-tpe", "hyperopt", "random")
ON_SOME = "hebo"  # too slow to run on every problem
SEEDS = 50
# Each setting's folder of recorded peers, then its suite, trials, workers and seeds.
SETTINGS = {
    "1-worker": ("standard", 100, 1, 5),
    "32-workers": ("standard", 100, 32, 5),
    "30-trials": ("standard", 30, 5, 10),
    "1000-trials": ("long", 1000, 5, 3),
    "noise": ("noisy", 100, 5, 20),
    "50-dimensions": ("wide", 100, 5, 6),
}


def ours(folder: Path, name: str, suite: str, seeds: int, budget: int = 100, workers: int = 5) -> Runs:
    return record(CONTENDERS[name], folder / f"{name}-{budget}-{workers}.jsonl", SUITES[suite], seeds, budget, workers)


def trials(folder: Path) -> None:
    for suite, rivals in (("standard", (*RIVALS, ON_SOME)), ("held-out", RIVALS)):
        peers, rows = [load(PEERS / f"{name}.jsonl") for name in rivals], []
        families = sorted({name.split("/")[0] for name in SUITES[suite]})
        for name in OURS:
            runs = ours(folder, name, suite, SEEDS)
            duels = [duel(runs, peer) for peer in peers]
            rows.append([name, *map(cell, duels)])
            if name == "auto":
                rows.append(["auto, 90% interval", *(interval(runs, peer) for peer in peers)])
                rows += [[f"auto, {family}", *(cell(each, family) for each in duels)] for family in families]
        print_table([f"{suite}: speed-up (ends ahead)", *rivals], rows)


def settings(folder: Path) -> None:
    rows = []
    for setting, (suite, budget, workers, seeds) in SETTINGS.items():
        runs = ours(folder, "auto", suite, seeds, budget, workers)
        for peer, problems in [("optuna-tpe", suite), *[("cma-es", "continuous")] * (budget == 1000)]:
            path = PEERS / setting / f"{peer}.jsonl"
            results = duel(runs, record(CONTENDERS[peer], path, SUITES[problems], seeds, budget, workers))
            worst = min(results, key=results.get)
            rows.append([setting, peer, cell(results), f"{worst}: {cell(results, worst)}"])
    print_table(["auto with", "against", "speed-up (ends ahead)", "worst problem"], rows)


def paper(folder: Path) -> None:
    rows = []
    for name in ("random", "tpe-paper", "gp-paper", "grasp", "tpe", "gp-mean", "gp-best", "gp-worst", "gp-believer"):
        (runs,) = ours(folder, name, "paper", 8, 200).values()
        rows.append([name, *(f"{loss:.4f}" for loss in curves(runs, 200)[:, [49, 99, 199]].mean(axis=0))])
    print_table(["mean best loss after", "50 trials", "100", "200"], rows)


def worked(folder: Path) -> None:
    (runs,) = ours(folder, "grasp", "worked", 200, 150).values()
    share = np.mean(curves(runs, 150)[:, -1] < -7.2191 + 0.1)
    print(f"GRASP ends within 0.1 of the worked example's minimum in {share:.1%} of {len(runs)} runs.\n")


def several(folder: Path) -> None:
    peers = [
        record(name, PEERS / "tradeoffs" / f"{name}.jsonl", tradeoffs.SUITE, seeds, game=tradeoffs.play)
        for name, seeds in (("optuna-gp", 2), ("optuna-tpe", 10))
    ]
    rows = []
    for name in OURS:
        runs = record(name, folder / f"tradeoffs-{name}.jsonl", tradeoffs.SUITE, 20, game=tradeoffs.play)
        duels = [duel(runs, peer) for peer in peers]
        duels.append({problem: min(each[problem] for each in duels) for problem in runs})
        labels = [*(runs if name == "auto" else []), "objectives", "held-out", "constraints"]
        rows += [[f"{name}, {label}", *(cell(each, label) for each in duels)] for label in labels]
    print_table(["speed-up (ends ahead)", "optuna-gp", "optuna-tpe", "the better on each problem"], rows)


def plot(folder: Path) -> None:
    sides = {name: ours(folder, name, "standard", SEEDS) for name in OURS}
    sides |= {name: load(PEERS / f"{name}.jsonl") for name in RIVALS}
    convergence(sides, Path(__file__).parents[1] / "docs" / "benchmarks" / "samplers.png")


PARTS = {
    "trials": trials,
    "thinking": lambda _: thinking.report(),
    "settings": settings,
    "paper": paper,
    "worked": worked,
    "tradeoffs": several,
    "warm": lambda _: warm.report(OURS),
    "finalists": lambda _: finalists.report(),
    "plot": plot,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--runs", type=Path, help="keep graspd's runs in this folder, and resume from it")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"{min(unknown)} is not one of {', '.join(PARTS)}")
    with tempfile.TemporaryDirectory() as scratch:
        for part in arguments.parts or ["trials", "thinking"]:
            PARTS[part](arguments.runs or Path(scratch))


if __name__ == "__main__":
    main()
