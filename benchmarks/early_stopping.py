"""Epochs needed with and without early stopping, beside Optuna: python -m benchmarks.early_stopping"""

import argparse
from functools import partial

import numpy as np
import optuna
from scipy.stats import gmean

import graspd
from benchmarks.arena.score import ends_ahead, speedup
from benchmarks.curves import DATASETS, EPOCHS, GRID, load_curves

WORKERS = 4
BUDGET = 40 * EPOCHS
SPACE = {name: {"type": "choice" if name == "activation" else "ordinal", "values": GRID[name]} for name in GRID}


def graspd_trial(study, curves, rule):
    """One trial. It yields once per epoch: the final loss after the last, else None."""
    (trial,) = study.ask().trials
    cell = tuple(GRID[name].index(trial.params[name]) for name in GRID)
    for epoch, loss in enumerate(curves[cell].tolist(), 1):
        if epoch == EPOCHS:
            yield study.tell(trial.number, loss).value
            return
        yield None
        if rule and study.heartbeat(trial.number, attempt=trial.attempt, step=epoch, metrics={"value": loss}).reason:
            return


def optuna_trial(study, curves, trained):
    """Optuna may suggest a cell again. Epochs that it has already paid for are free."""
    trial = study.ask()
    cell = tuple(
        GRID[name].index(trial.suggest_categorical(name, GRID[name]))
        if SPACE[name]["type"] == "choice"
        else trial.suggest_int(name, 0, len(GRID[name]) - 1)
        for name in GRID
    )
    for epoch, loss in enumerate(curves[cell].tolist(), 1):
        if (cell, epoch) not in trained:
            trained.add((cell, epoch))
            yield loss if epoch == EPOCHS else None
        trial.report(loss, epoch)
        if epoch < EPOCHS and trial.should_prune():
            study.tell(trial, state=optuna.trial.TrialState.PRUNED)
            return
    study.tell(trial, loss)


def play(start_trial):
    """The best final loss so far, after each epoch spent. The workers take turns, an epoch each."""

    def worker():
        for _ in range(BUDGET // WORKERS):
            yield from start_trial()

    workers, losses = [worker() for _ in range(WORKERS)], []
    for spent in range(BUDGET):
        losses.append(next(workers[spent % WORKERS], None))
    return np.minimum.accumulate([np.inf if loss is None else loss for loss in losses])


def run_graspd(rule, curves, seed):
    with graspd.open() as client:
        study = client.create_study({"name": "s", "space": SPACE, "seed": seed, "early_stopping": rule})
        return play(partial(graspd_trial, study, curves, rule))


def run_optuna(curves, seed):
    pruner = optuna.pruners.HyperbandPruner(max_resource=EPOCHS)
    study = optuna.create_study(study_name=f"s{seed}", sampler=optuna.samplers.TPESampler(seed=seed), pruner=pruner)
    return play(partial(optuna_trial, study, curves, set()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--datasets", nargs="+", default=DATASETS)
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    ours = {rule: partial(run_graspd, rule) for rule in ("asha", "median")}
    others = {"no early stopping": partial(run_graspd, None), "Optuna Hyperband": run_optuna}
    print(f"{'speed-up, ends ahead':24}" + "".join(f"{name:>20}" for name in others))
    scores = {rule: [] for rule in ours}
    for dataset in arguments.datasets:
        curves = load_curves(dataset)
        runs = {
            name: np.array([run(curves, seed) for seed in range(100, 100 + arguments.seeds)])
            for name, run in (ours | others).items()
        }
        for rule in ours:
            scores[rule].append(
                [(speedup(runs[rule], runs[name]), ends_ahead(runs[rule], runs[name])) for name in others]
            )
            show(f"{rule}, {dataset}", scores[rule][-1:])
    for rule in ours:
        show(f"{rule}, all", scores[rule])


def show(label, scores):
    ratios, shares = np.transpose(scores)
    print(
        f"{label:24}" + "".join(f"{gmean(r):15.2f}{s.mean():5.0%}" for r, s in zip(ratios, shares, strict=True)),
        flush=True,
    )


if __name__ == "__main__":
    main()
