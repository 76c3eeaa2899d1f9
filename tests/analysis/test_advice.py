import json
import random
import shlex
from dataclasses import replace

import pytest

from graspd_server.analysis import vitals
from graspd_server.embedded import open_database
from graspd_server.store.engine import open_engine, parse_url
from graspd_server.store.reader import Reader
from tests.analysis.studies import BRANCHED, CUBE, play, searched, unit, with_values
from tests.support import eventually, graspd, spec


def of_kind(study, kind):
    return [each for each in study.advice() if each.kind == kind]


def bowl(p):
    return sum((value - 0.5) ** 2 for value in p.values())


def follow(advice):
    return graspd(*shlex.split(advice.command)[1:])


@pytest.mark.parametrize("seed", range(3))
def test_a_sound_study_with_scattered_failures_gets_none(client, seed):
    study, rng = client.create_study(spec(space=CUBE, max_trials=200, seed=seed)), random.Random(seed)
    for host in "pqrs":
        play(study, lambda p: "crash" if rng.random() < 0.2 else bowl(p), 50, worker=host, host=host)
    assert study.advice() == []


@pytest.mark.parametrize(
    ("parameter", "sign", "fix"),
    [
        (unit(1e-5, 1e-2, log=True), 1, "set its low to 1e-06"),
        (unit(2, 4), -1, "set its high to 5"),
        (unit(0.1, 1), 1, "lower its low"),
        ({"type": "int", "low": 10, "high": 50, "step": 8}, -1, "set its high to 74"),
        ({"type": "ordinal", "values": [32, 64, 128]}, -1, "list a value after 128"),
    ],
)
def test_best_point_at_an_edge(client, parameter, sign, fix):
    study = searched(
        client, lambda p: sign * p["p"] * (2 + sign * (p["x"] - 0.5) ** 2), 150, space={"p": parameter, "x": unit()}
    )
    (advice,) = of_kind(study, "edge")
    assert (advice.parameter, advice.trial) == ("p", study.best.number)
    assert fix in advice.fix


@pytest.mark.parametrize("parameter", [unit(0, 1), {"type": "int", "low": 1, "high": 6}])
def test_no_edge_advice_for_a_rate_of_zero_or_a_count_of_one(client, parameter):
    study = searched(client, lambda p: p["p"] + (p["x"] - 0.5) ** 2 / 9, 150, space={"p": parameter, "x": unit()})
    assert study.best.params["p"] < parameter["low"] + 0.05
    assert not of_kind(study, "edge")


def test_widening_the_range_ends_the_edge_advice(client):
    study = searched(client, lambda p: -p["x"], 60, space={"x": unit()})
    assert of_kind(study, "edge")
    client.apply(spec(space={"x": unit(0, 1.5)}))
    assert not of_kind(study, "edge")


def test_advice_follows_an_edit_that_leaves_the_trials_as_they_are(client):
    study = searched(client, lambda p: p["x"] + (p["optimizer"] == "adam"), space=BRANCHED)
    assert of_kind(study, "irrelevant")
    client.apply(spec(space=BRANCHED, require=["momentum < x"]))
    assert not of_kind(study, "irrelevant")


def test_a_parameter_that_does_not_matter(client):
    study = searched(client, lambda p: p["x"] + (p["optimizer"] == "adam"), space=BRANCHED)
    (advice,) = of_kind(study, "irrelevant")
    assert advice.message.startswith("momentum makes")


def test_a_parameter_matters_through_a_constraint_or_through_failures(client):
    def function(p):
        return "out of memory" if p["c"] > 0.7 else {"value": p["a"], "ms": p["b"]}

    (advice,) = of_kind(searched(client, function, constraints=["ms < 0.5"]), "irrelevant")
    assert advice.message.startswith("d makes")


def test_failures_in_a_corner_come_with_a_rule_that_avoids_it(client):
    function = lambda p: "out of memory" if p["a"] > 0.6 and p["b"] < 0.5 else bowl(p)  # noqa: E731
    study = searched(client, function)
    (advice,) = of_kind(study, "failing_region")
    rule = advice.fix.split('"')[1]
    client.apply(spec(space=CUBE, require=[rule]))
    before = study.info().counts.failed
    assert play(study, function, 200).info().counts.failed - before < before / 5


def test_the_rule_for_failures_quotes_a_name_that_needs_it(client):
    study = searched(client, lambda p: "out of memory" if p["batch-size"] > 0.6 else 1, 60, {"batch-size": unit()})
    (advice,) = of_kind(study, "failing_region")
    assert 'add "not (`batch-size` >' in advice.fix


def test_failures_on_one_choice(client):
    study = searched(client, lambda p: "nan" if p["optimizer"] == "sgd" else p["x"], 40, space=BRANCHED)
    (advice,) = of_kind(study, "failing_region")
    assert 'optimizer == "sgd"' in advice.message


def test_failures_on_one_host_and_the_command_that_retries_them(client):
    study = client.create_study(spec(space=CUBE))
    for host in ("good", "fine", "bad; rm -rf ~"):
        play(study, bowl, 3 if "bad" in host else 20, worker=f"on {host}", host=host)
    play(study, lambda _: "ECC error", 8, worker="on bad; rm -rf ~", host="bad; rm -rf ~")
    (advice,) = [each for each in study.advice() if each.severity == "problem"]
    assert "host bad; rm -rf ~: 8 of 11 trials" in advice.message
    follow(advice)
    assert study.info().counts.queued == 8


@pytest.mark.both_databases
def test_a_retired_worker_is_named_though_its_failures_were_requeued(client):
    study = play(client.create_study(spec(space=CUBE)), bowl, 20, worker='"retired":true')
    play(study, lambda _: "no such file", 4, worker="w2", host="node7")
    (advice,) = of_kind(study, "failing_host")
    assert advice.message.endswith("worker w2 on node7.")
    follow(advice)
    assert not of_kind(study, "failing_host")


def test_nothing_succeeds(client):
    study = play(client.create_study(spec()), lambda _: "Traceback\nImportError: torch\n", 10)
    (advice,) = study.advice()
    assert advice.message.endswith("ImportError: torch")
    follow(advice)
    assert study.info().counts.queued == 10


def test_nothing_is_feasible(client):
    study = searched(client, lambda p: {"value": p["a"], "ms": 30}, 12, constraints=["ms <= 20"])
    (advice,) = of_kind(study, "infeasible")
    assert "nearest ms came to 20 is 30" in advice.message


def test_no_worker_before_the_first_and_after_the_last(client):
    study = client.create_study(spec())
    assert "none has joined" in of_kind(study, "no_worker")[0].message
    (trial,) = study.ask(worker="w", lease_seconds=600).trials
    assert study.advice() == []
    study.tell(trial.number, 1)
    study.ask(worker="w", lease_seconds=0.05)
    eventually(lambda: of_kind(study, "no_worker"))
    study.pause()
    assert study.advice() == []


def test_no_new_best_for_long(client):
    values = iter(range(100))
    study = play(client.create_study(spec()), lambda _: next(values), 20)
    assert not of_kind(study, "plateau")
    follow(*of_kind(play(study, lambda _: next(values), 20), "plateau"))
    assert study.info().state == "paused"


@pytest.mark.parametrize(
    ("steps", "min_step", "advised"), [([], 1, True), ([20], 1, True), ([1, 2, 3], 3, True), ([1, 2, 3], 1, False)]
)
def test_early_stopping_with_nothing_to_judge(client, steps, min_step, advised):
    study = client.create_study(spec(early_stopping={"name": "asha", "min_step": min_step}, max_trials=3))
    for trial in study:
        for step in steps:
            trial.report(step, value=-trial.number)
        trial.tell(-trial.number)
    assert bool(of_kind(study, "no_steps")) == advised


def test_early_stopping_on_steps_that_lack_the_objective(client):
    study = client.create_study(spec(early_stopping="asha", max_trials=3))
    for trial in study:
        for step in range(1, 5):
            trial.report(step, loss=1)
        trial.tell(trial.number)
    assert of_kind(study, "no_steps")


@pytest.mark.parametrize(("values", "advised"), [([1] * 5, True), ([1] * 4, False), ([1] * 5 + [2], False)])
def test_results_that_ignore_the_params(client, values, advised):
    results = iter(values)
    study = play(client.create_study(spec()), lambda _: next(results), len(values))
    assert bool(of_kind(study, "constant")) == advised


def test_a_trial_that_takes_far_longer_than_the_others(database):
    with open_database(database) as client:
        with_values(client, [1]).ask()
    engine = open_engine(parse_url(database))
    with engine.connect() as connection:
        reader = Reader(connection, lambda: 0)
        study, started = reader.study("s"), reader.trial(reader.study("s").id, 1).created_at
        early, late = (list(vitals.check(reader, replace(study, now=started + age), 100)) for age in (400, 600))
    engine.dispose()
    assert early == []
    assert [(each.kind, each.command) for each in late] == [("stalled", "graspd cancel s 1")]


def test_status_prints_the_same_as_text_that_cannot_steer_the_terminal(client, tmp_path):
    study = play(client.create_study(spec(max_trials=40, space={"x": unit()})), lambda p: -p["x"], 40)
    (advice,) = study.advice()
    (tmp_path / "my study.json").write_text(json.dumps(spec()))
    printed = graspd("status", "my study.json").stdout
    assert advice.message in printed
    assert "graspd apply 'my study.json'" in printed
    assert json.loads(graspd("status", "--json").stdout)["advice"] == [advice.model_dump()]
    play(client.create_study(spec(name="broken")), lambda _: "\x1b[2J", 1)
    assert "\\x1b[2J" in graspd("status", "broken").stdout


def test_imports_from_another_task_are_named_and_the_command_rules_them_out(client):
    study = play(searched(client, bowl, 30, seed=1), bowl, 6)
    assert not of_kind(study, "imports")
    study.delete()
    study = play(searched(client, lambda p: bowl(p) - 10, 30, seed=1), bowl, 6)
    (advice,) = of_kind(study, "imports")
    assert (advice.severity, advice.command, study.best.origin) == ("problem", "graspd exclude s 0-29", "import")
    follow(advice)
    assert (study.best.origin, of_kind(study, "imports")) == ("random", [])


@pytest.mark.both_databases
def test_imports_from_another_task_that_hold_the_best_are_excluded_once(client):
    study = play(searched(client, lambda p: bowl(p) - 10, 30, seed=1, stop={"patience": 8}), bowl, 6)
    play(study, bowl, 3)
    info = study.info()
    assert (info.best.origin, info.state) == ("random", "running")
    (advice,) = of_kind(study, "imports")
    assert (advice.severity, advice.command) == ("hint", "graspd restore s 0-29")
    follow(advice)
    assert play(study, bowl, 1).best.origin == "import"
    assert "imported, not measured here" in graspd("best", "s").stdout


def test_a_baseline_from_another_task_is_run_here(client):
    space = {name: unit(default=0.1) for name in CUBE}
    study = play(searched(client, lambda p: bowl(p) - 10, 30, space, seed=1), bowl, 6)
    assert "default" not in {trial.origin for trial in study.trials()}
    play(play(study, bowl, 1), bowl, 2)
    assert [trial.params for trial in study.trials() if trial.origin == "default"] == [dict.fromkeys(CUBE, 0.1)]


def test_imports_from_another_task_leave_the_front(client):
    def outcome(p):
        return {"a": p["a"], "b": 1 - p["a"]}

    study = searched(client, lambda p: {"a": p["a"] + 10, "b": -9 - p["a"]}, 30, seed=1, objective=["a", "b"])
    play(play(study, outcome, 6), outcome, 1)
    assert {trial.origin for trial in study.pareto()} == {"random"}


@pytest.mark.parametrize("shift", [0, 10])
def test_imports_stay_if_they_agree_or_claim_no_best(client, shift):
    study = searched(client, lambda p: bowl(p) + shift, 200, seed=1)
    play(play(study, bowl, 6), bowl, 1)
    assert not any(trial.excluded for trial in study.trials())


def test_a_failing_study_shows_a_failure_of_its_own(client):
    study = play(searched(client, lambda _: "an old fault", 3), lambda _: "a new fault", 1)
    (advice,) = of_kind(study, "failing")
    assert advice.message.endswith("Trial 3: a new fault")
