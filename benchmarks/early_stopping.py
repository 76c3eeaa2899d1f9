"""Epochs needed with and without early stopping, beside Optuna: python -m benchmarks.early_stopping"""

import argparse
from functools import partial
from itertools import repeat

import numpy as np
import optuna
from threadpoolctl import threadpool_limits

import graspd
from benchmarks.arena.contenders import Optuna
from benchmarks.arena.score import cell, ends_ahead, print_table, speedup
from benchmarks.curves import SUITES, at_best_epoch

WORKERS = 4
FULL_TRIALS = 40  # the budget is this many trials' worth of epochs


def graspd_trial(study, task, rule):
    """One trial. It yields once per epoch: the final loss after the last, else None."""
    (trial,) = study.ask().trials
    for epoch, loss in enumerate(task.curve(trial.params), 1):
        if epoch == task.length(trial.params):
            yield study.tell(trial.number, loss).value
            return
        yield None
        step = task.step(trial.params, epoch)
        if rule and study.heartbeat(trial.number, attempt=trial.attempt, step=step, metrics={"value": loss}).reason:
            return


def foreseeing_trial(study, task, epoch, finals):
    """No real rule can do this. At `epoch` the final loss is revealed, and only a new best pays for the rest."""
    (trial,) = study.ask().trials
    *_, final = task.curve(trial.params)
    yield from repeat(None, epoch - 1)
    is_best = final < min(finals, default=np.inf)
    finals.append(final)
    if is_best:
        yield from repeat(None, task.length(trial.params) - epoch)
    study.tell(trial.number, final)
    yield final if is_best else None


def optuna_trial(peer, task, trained):
    """Optuna may suggest a point again. Epochs that it has already paid for are free."""
    trial, params = peer.ask()
    for epoch, loss in enumerate(task.curve(params), 1):
        if (paid := (*params.values(), epoch)) not in trained:
            trained.add(paid)
            yield loss if epoch == task.length(params) else None
        trial.report(loss, task.step(params, epoch))
        if epoch < task.length(params) and trial.should_prune():
            peer.study.tell(trial, state=optuna.trial.TrialState.PRUNED)
            return
    peer.tell(trial, loss)


def play(start_trial, budget):
    """The best final loss so far, after each epoch spent. The workers take turns, an epoch each."""

    def worker():
        for _ in range(budget // WORKERS):
            yield from start_trial()

    workers = [worker() for _ in range(WORKERS)]
    losses = [next(workers[spent % WORKERS], None) for spent in range(budget)]
    return np.minimum.accumulate([np.inf if loss is None else loss for loss in losses])


def run_graspd(rule, task, seed):
    with graspd.open() as client:
        study = client.create_study({"name": "s", "space": task.space, "seed": seed, "early_stopping": rule})
        return play(partial(graspd_trial, study, task, rule), FULL_TRIALS * task.epochs)


def run_foreseeing(epoch, task, seed):
    with graspd.open() as client:
        study = client.create_study({"name": "s", "space": task.space, "seed": seed})
        return play(partial(foreseeing_trial, study, task, epoch, []), FULL_TRIALS * task.epochs)


def run_optuna(task, seed):
    pruner = optuna.pruners.HyperbandPruner(max_resource=task.longest)
    # Hyperband draws its brackets from the study's name.
    peer = Optuna("TPESampler", task.space, seed, FULL_TRIALS, pruner=pruner, study_name=f"s{seed}")
    return play(partial(optuna_trial, peer, task, set()), FULL_TRIALS * task.epochs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--rules", nargs="*", default=["asha", "median"])
    parser.add_argument("--foresight", nargs="+", type=int, default=[], help="epochs at which the end is revealed")
    parser.add_argument("--best-epoch", action="store_true", help="score a trial by its best epoch, not its last")
    arguments = parser.parse_args()
    sides = {rule: partial(run_graspd, rule) for rule in arguments.rules}
    sides |= {f"foresight at {epoch}": partial(run_foreseeing, epoch) for epoch in arguments.foresight}
    duels = {(rule, other): {} for rule in sides for other in ("none", "Optuna")}
    sides |= {"none": partial(run_graspd, None), "Optuna": run_optuna}
    for dataset, make in SUITES[arguments.suite].items():
        with threadpool_limits(1):
            task = at_best_epoch(make()) if arguments.best_epoch else make()
            seeds = range(100, 100 + arguments.seeds)
            runs = {name: np.array([run(task, seed) for seed in seeds]) for name, run in sides.items()}
        for (rule, other), results in duels.items():
            results[dataset] = speedup(runs[rule], runs[other]), ends_ahead(runs[rule], runs[other])
    rows = [[name or "all", *(cell(each, name) for each in duels.values())] for name in [*SUITES[arguments.suite], ""]]
    print_table(["speed-up (ends ahead)", *(f"{rule} over {other}" for rule, other in duels)], rows)


if __name__ == "__main__":
    main()
