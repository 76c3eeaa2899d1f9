"""Large studies in Optuna's storages."""

import json
import random
import sqlite3
import time
from contextlib import closing

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage


def distribution(parameter):
    if hasattr(parameter, "values"):
        return optuna.distributions.CategoricalDistribution(parameter.values)
    if parameter.type == "normal":  # Optuna has none
        return optuna.distributions.FloatDistribution(*(parameter.mean + side * parameter.std for side in (-10, 10)))
    kind = optuna.distributions.IntDistribution if parameter.type == "int" else optuna.distributions.FloatDistribution
    return kind(parameter.low, parameter.high, log=parameter.log, step=parameter.step)


def copy_to_optuna(study, path):
    """Straight into its tables, as `add_trial` would take minutes."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    optuna.create_study(storage=f"sqlite:///{path}", study_name=study.name)
    info = study.info()
    kinds = {name: distribution(parameter) for name, parameter in info.spec.space.items()}
    described = {name: optuna.distributions.distribution_to_json(kind) for name, kind in kinds.items()}
    states = {"complete": "COMPLETE", "stopped": "PRUNED", "failed": "FAIL", "running": "RUNNING"}
    metric = info.spec.objective[0].metric

    def stamp(seconds):
        return seconds and time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(seconds)) + f"{seconds % 1:.6f}"[1:]

    with closing(sqlite3.connect(path)) as db, db:
        for trial in study.trials():
            row = (trial.number, states[trial.state], stamp(trial.created_at), stamp(trial.finished_at))
            key = db.execute("INSERT INTO trials VALUES (NULL, ?, 1, ?, ?, ?)", row).lastrowid
            params = [(key, n, kinds[n].to_internal_repr(v), described[n]) for n, v in trial.params.items()]
            db.executemany("INSERT INTO trial_params VALUES (NULL, ?, ?, ?, ?)", params)
            if trial.state in ("complete", "stopped"):
                db.execute("INSERT INTO trial_values VALUES (NULL, ?, 0, ?, 'FINITE')", (key, trial.metrics[metric]))
            if trial.step:
                steps = [(key, each.step, each.metrics[metric]) for each in study.trial(trial.number).steps]
                db.executemany("INSERT INTO trial_intermediate_values VALUES (NULL, ?, ?, ?, 'FINITE')", steps)


def write_journal(path, trials, written=100):
    """Trials of eight floats. Optuna writes the first few, whose lines are then repeated."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    storage = JournalStorage(JournalFileBackend(str(path)))
    study = optuna.create_study(storage=storage, sampler=optuna.samplers.RandomSampler(0))
    study.optimize(lambda trial: sum(trial.suggest_float(f"x{i}", 0, 1) for i in range(8)), written)
    entries, rng = [json.loads(line) for line in path.read_text().splitlines()[1:]], random.Random(0)
    with path.open("a") as file:
        for first in range(written, trials, written):
            for entry in entries:
                fresh = {"trial_id": first + entry.get("trial_id", 0), "param_value_internal": rng.random()}
                print(json.dumps({key: fresh.get(key, value) for key, value in entry.items()}), file=file)
