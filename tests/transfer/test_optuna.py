"""Against storage and files that the real Optuna writes."""

import json
import math
import re
import sqlite3
import time
from contextlib import closing
from dataclasses import astuple
from pathlib import Path

import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage

from graspd import Conflict, Invalid, NotFound
from graspd.studyfile import load_study
from graspd.transfer.optuna import draft_study
from graspd.transfer.optuna_storage import read_optuna

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
optuna.logging.set_verbosity(optuna.logging.ERROR)


def objective(trial):
    lr = trial.suggest_float("lr", 1e-5, 1e-1, log=True)
    if trial.number == 3:
        raise ValueError("before it had all its params")
    trial.suggest_float("dropout", 0.1, 0.7, step=0.2)
    if trial.suggest_categorical("opt", ["sgd", "adam", None, True]) == "sgd":
        trial.suggest_int("warmup", 1, 10, step=3)
    for layer in range(1, trial.suggest_int("layers", 1, 3)):
        trial.suggest_int(f"units{layer}", 4, 128, log=True)
    trial.set_user_attr("seconds", 2.5)
    if trial.number == 5:
        trial.report(99, step=1)
        raise optuna.TrialPruned
    return float("nan") if trial.number == 7 else lr


def optimized(function=objective, trials=30, **settings):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0), **settings)
    study.optimize(function, trials, catch=[ValueError])
    return study


@pytest.fixture
def journal():
    return JournalStorage(JournalFileBackend("optuna.log"))


def assert_same_trials(ours, theirs):
    states = {"COMPLETE": "complete", "PRUNED": "stopped", "FAIL": "failed"}
    expected = [
        # Optuna's steps drift, as to 0.30000000000000004, and ours do not.
        [states[t.state.name], t.params | {"dropout": round(t.params["dropout"], 1)}, t.value]
        for t in theirs.trials[:30]
        if t.number != 3
    ]
    found = [[t.state, t.params, t.metrics.get("value")] for t in ours.trials()]
    assert json.dumps(found, sort_keys=True) == json.dumps(expected, sort_keys=True)
    assert (ours.best.value, ours.best.metrics["seconds"]) == (theirs.best_value, 2.5)


@pytest.mark.parametrize("source", ["sqlite:///optuna.db", "optuna.db", "optuna.log"])
def test_a_study_arrives_with_its_space_direction_and_trials(client, cli, journal, source):
    storage = journal if source == "optuna.log" else "sqlite:///optuna.db"
    theirs = optimized(storage=storage, study_name="my net", direction="maximize")
    theirs.ask()
    before = Path(source.removeprefix("sqlite:///")).read_bytes()
    done = cli("import", source)
    assert Path(source.removeprefix("sqlite:///")).read_bytes() == before
    assert "left out 1 (ended before they had all their params); left out 1 (unfinished)" in done.stderr
    assert done.stdout.splitlines()[:6] == [
        "name: my-net",
        "objective: {metric: value, goal: maximize}",
        "space:",
        "  lr: {type: float, low: 1e-05, high: 0.1, log: true}",
        "  dropout: {type: float, low: 0.1, high: 0.7, step: 0.2}",
        "  opt: {type: choice, values: [sgd, adam, null, true]}",
    ]
    Path("study.yaml").write_text(done.stdout)
    conditions = {name: each.when for name, each in load_study("study.yaml").spec.space.items() if each.when}
    assert conditions == {"warmup": {"opt": ["sgd"]}, "units1": {"layers": [2, 3]}, "units2": {"layers": [3]}}
    ours = client.create_study("study.yaml")
    assert_same_trials(ours, theirs)
    assert ours.ask().trials[0].number == 29


@pytest.fixture
def far_from_utc(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EAST-9")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize("kind", ["sqlite", "postgres", "journal"])
def test_a_storage_gives_what_optunas_interface_gives(kind, request, journal, far_from_utc):
    def odd(trial):
        trial.suggest_int("n", trial.number % 2, 5)
        trial.set_user_attr("tags", {"a": [1, None]})
        trial.set_constraint("size", trial.number - 4)
        for step, value in [(3, math.nan), (0, math.inf), (2, -math.inf), (9, 0.25)][: trial.number]:
            trial.report(value, step)
        return [math.inf, -math.inf, objective(trial)][min(trial.number, 2)]

    url = "optuna.log" if kind == "journal" else "sqlite:///optuna.db"
    if kind == "postgres":
        url = re.sub(r"^\w+", "postgresql+psycopg", request.getfixturevalue("cluster").new_database())
    storage = journal if kind == "journal" else optuna.storages.RDBStorage(url)
    optuna.delete_study(study_name=optimized(odd, 2, storage=storage, study_name="one").study_name, storage=storage)
    one = optimized(odd, 9, storage=storage, study_name="one")
    with pytest.raises(optuna.exceptions.DuplicatedStudyError):
        optuna.create_study(storage=storage, study_name="one")
    with pytest.raises(optuna.exceptions.UpdateFinishedTrialError):
        storage.set_trial_state_values(one.trials[2]._trial_id, optuna.trial.TrialState.COMPLETE, [7])
    two = optimized(lambda t: (t.suggest_int("n", 7, 9), -1), 2, storage=storage, directions=["maximize", "minimize"])
    two.set_metric_names(["size", "cost"])
    two.add_trial(optuna.create_trial(values=[1, 2], system_attrs={"constraints": [0.5, -1]}))
    one.optimize(lambda trial: trial.suggest_categorical("n", "ab"), 1, catch=[ValueError])
    one.add_trial(one.trials[4])
    one.enqueue_trial({"n": 1})
    one.optimize(odd, 1)
    one.ask()
    one.enqueue_trial({"n": 2})
    for study in (one, two):
        ours = read_optuna(url, study.study_name)
        assert (ours.goals, ours.metric_names) == ([each.name.lower() for each in study.directions], study.metric_names)
        assert ours.distributions == list(dict.fromkeys(p for t in study.trials for p in t.distributions.items()))
        for trial, t in zip(ours.trials, study.trials, strict=True):
            times = [each and each.timestamp() for each in (t.datetime_start, t.datetime_complete)]
            constraints = {f"constraint_{key}": value for key, value in t.constraints.items()}
            parts = [t.params, t.values or [], t.intermediate_values, t.user_attrs, constraints]
            expected = [t.number, t.state.name, *times, *parts]
            # As JSON, NaN equals itself, and 1 is not 1.0 or true.
            assert json.dumps(astuple(trial), sort_keys=True) == json.dumps(expected, sort_keys=True)
    if kind != "journal":
        storage.remove_session()
        storage.engine.dispose()


def learning(trial):
    x = trial.suggest_float("x", 0, 1)
    for step, value in enumerate([math.inf, x + 1, x]):
        trial.report(value, step)
    return x


def test_curves_and_times_come_along(client, cli, far_from_utc):
    theirs = optimized(learning, 2, storage="sqlite:///optuna.db").trials[1]
    cli("import", "optuna.db", "s")
    ours = client.study("s").trial(1)
    assert [each.metrics["value"] for each in ours.steps] == [None, theirs.value + 1, theirs.value]
    assert (ours.step, ours.value) == (2, theirs.value)
    assert (ours.created_at, ours.finished_at) == (
        theirs.datetime_start.timestamp(),
        theirs.datetime_complete.timestamp(),
    )


def test_curves_too_long_for_one_import_are_thinned_with_a_note(client, cli, journal, monkeypatch):
    monkeypatch.setattr("graspd.transfer.optuna._CURVE_POINTS", 5)
    optimized(learning, 2, storage=journal)
    assert "learning curves keep one step in 2" in cli("import", "optuna.log", "s").stderr
    assert [each.step for each in client.study("s").trial(1).steps] == [0, 2]


def test_importing_again_needs_the_studys_name_and_adds_only_what_is_new(client, cli, journal):
    theirs = optimized(storage=journal, study_name="net")
    cli("import", "optuna.log")
    theirs.optimize(objective, 2)
    with pytest.raises(Conflict, match="study net exists"):
        cli("import", "optuna.log")
    assert "Imported 2 trials" in cli("import", "optuna.log", "net").stderr


def draft_of(study):
    copy = optuna.create_study(storage=JournalStorage(JournalFileBackend("copy.log")), directions=study.directions)
    copy.add_trials(study.trials)
    return draft_study(read_optuna("copy.log"), "s")


def test_the_dataframes_csv_imports(client, cli):
    theirs = optimized(direction="maximize")
    theirs.enqueue_trial({"lr": 0.1})
    theirs.trials_dataframe().to_csv("trials.csv")
    ours = client.create_study(draft_of(theirs).check())
    cli("import", "trials.csv")
    assert_same_trials(ours, theirs)


@pytest.mark.parametrize("names", [None, ["size", "accuracy"]])
def test_several_objectives_keep_their_front(client, cli, journal, names):
    def both(trial):
        return trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)

    theirs = optimized(both, 12, storage=journal, directions=["minimize", "maximize"])
    if names:
        theirs.set_metric_names(names)
    theirs.trials_dataframe().to_csv("trials.csv")
    Path("b.yaml").write_text(cli("import", "optuna.log", "a").stdout.replace("name: a", "name: b"))
    cli("import", "trials.csv", "b.yaml")
    for name in "ab":
        assert {trial.number for trial in client.study(name).pareto()} == {each.number for each in theirs.best_trials}


def test_a_trial_that_breaks_a_constraint_is_not_the_best(client, cli, journal):
    def bounded(trial):
        trial.set_constraint("floor", 0.5 - (x := trial.suggest_float("x", 0, 1)))
        return x

    theirs = optimized(bounded, 12, storage=journal)
    cli("import", "optuna.log", "s")
    assert client.study("s").best.value == min(trial.value for trial in theirs.trials if trial.value >= 0.5)


def test_a_study_with_the_other_direction_is_refused(client, cli, journal):
    client.create_study(draft_of(optimized(storage=journal)).check().model_copy(update={"name": "s"}))
    optimized(storage=journal, study_name="up", direction="maximize")
    with pytest.raises(Invalid, match="is to maximize, and study s to minimize"):
        cli("import", "optuna.log", "s", "--optuna-study", "up")
    with pytest.raises(NotFound, match=r"--optuna-study among: no-name-.*, up"):
        cli("import", "optuna.log")


def test_a_range_that_varied_covers_every_trial():
    draft = draft_of(optimized(lambda trial: trial.suggest_int("n", trial.number, trial.number + 8, step=2), 3))
    assert draft.document["space"] == {"n": {"type": "int", "low": 0, "high": 10}}
    assert "n: its range varied" in draft.notes[0]


def test_a_condition_on_two_parameters_is_found():
    def nested(trial):
        a, b = (trial.suggest_categorical(name, [False, True]) for name in "ab")
        return trial.suggest_float("x", 0, 1) if a and not b else 1

    assert draft_of(optimized(nested)).check().space["x"].when == {"a": [True], "b": [False]}


def test_a_condition_that_cannot_be_expressed_is_refused_by_name():
    def on_a_float(trial):
        return trial.suggest_float("y", 0, 1) if trial.suggest_float("x", 0, 1) > 0.5 else 1

    with pytest.raises(Invalid, match="y: only some trials have it"):
        draft_of(optimized(on_a_float)).check()


def test_a_parameter_of_only_a_false_start_is_left_out(client, cli, journal):
    def false_start(trial):
        raise ValueError(trial.suggest_float("old", 0, 1))

    optimized(false_start, 2, storage=journal).optimize(lambda trial: trial.suggest_float("x", 0, 1), 3)
    said = cli("import", "optuna.log", "s").stderr
    assert "old: no complete trial has it" in said
    assert "Imported 3 trials into s; left out 2" in said


def test_what_is_not_optunas_storage_is_left_as_it_is():
    with pytest.raises(NotFound, match=r"no file typo\.db"):
        read_optuna("sqlite:///typo.db")
    with closing(sqlite3.connect("other.db")) as connection:
        connection.execute("CREATE TABLE mine (x)")
    before = Path("other.db").read_bytes()
    with pytest.raises(Invalid, match=r"Optuna cannot read other\.db"):
        read_optuna("other.db")
    assert (Path("other.db").read_bytes(), Path("typo.db").exists()) == (before, False)


def test_no_message_shows_the_password():
    with pytest.raises(Invalid, match="nosuchdatabase://host/x") as refusal:
        read_optuna("nosuchdatabase://me:hunter2@host/x")
    assert "hunter2" not in str(refusal.value)
