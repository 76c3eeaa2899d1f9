from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from graspd import Conflict
from graspd_server.search import luck
from graspd_server.search.confirmation import gain_interval, mean_interval
from tests.support import eventually, graspd, spec

SPACE = {"x": {"type": "int", "low": 0, "high": 9, "default": 9}}


def finish(study, loss):
    while trials := study.ask().trials:
        study.tell(trials[0].number, loss(trials[0]))
    return study.info()


def lucky_five(trial):
    """0 is the best, but 5 looks better the one time that the search tries it."""
    x = trial.params["x"]
    return -3 if x == 5 and trial.number < 10 else x + np.random.default_rng(trial.seed).normal(0, 0.1)


@pytest.mark.both_databases
@pytest.mark.parametrize("sign", [1, -1])
def test_reruns_unseat_a_lucky_trial(client, sign):
    settings = spec(
        space=SPACE, confirm={"top": 3, "repeats": 5}, objective={"goal": "minimize" if sign > 0 else "maximize"}
    )
    study = client.create_study(settings | {"max_trials": 30})
    info = finish(study, lambda trial: sign * lucky_five(trial))
    reruns = [trial for trial in study.trials() if trial.origin == "confirm"]
    assert sorted(trial.params["x"] for trial in reruns) == [0] * 5 + [1] * 5 + [5] * 5 + [9] * 5
    assert len({trial.seed for trial in study.trials()}) == info.spent == 30
    confirmed = info.confirmation
    assert info.best.params == confirmed.params == {"x": 0}
    assert confirmed.value.low < 0 < confirmed.value.high
    assert confirmed.gain.low < 9 < confirmed.gain.high
    assert confirmed.within_noise is False
    study.exclude(info.best.number)
    assert study.best.params == {"x": 1}
    with pytest.raises(Conflict, match="51 or more"):
        client.apply(settings | {"max_trials": 35})


def noisy_slope(client, sign=1, **settings):
    """The loss rises with x, and the three lowest results are flukes far up the slope."""
    objective = {"goal": "minimize" if sign > 0 else "maximize"}
    settings = spec(space={"x": {"type": "int", "low": 0, "high": 59}}, objective=objective, **settings)
    losses = np.arange(60) / 20 + np.random.default_rng(0).normal(0, 0.4, 60)
    losses[[25, 31, 37]] = -1.2, -1.1, -1
    study = client.create_study(settings | {"max_trials": 75 if "confirm" in settings else 60})
    for trial in study.ask(count=60).trials:
        study.tell(trial.number, sign * losses[trial.params["x"]])
    return study, settings


@pytest.mark.parametrize("sign", [1, -1])
def test_finalists_are_the_lowest_result_and_those_whose_neighbours_did_well(client, sign):
    study, _ = noisy_slope(client, sign, confirm={})
    assert study.info().state == "running"
    *likely, lowest = sorted({trial.params["x"] for trial in study.ask(count=15).trials})
    assert (len(likely), lowest) == (2, 25)
    assert max(likely) < 10


def test_finalists_go_by_their_losses_if_the_model_fails(client, monkeypatch):
    monkeypatch.setattr(luck, "rank", lambda *_: 1 / 0)
    study, _ = noisy_slope(client, confirm={})
    assert {trial.params["x"] for trial in study.ask(count=15).trials} == {25, 31, 37}


def test_a_waiting_ask_gets_a_rerun_when_the_search_ends(client):
    study = client.create_study(spec(confirm={"top": 1, "repeats": 2}, max_trials=3))
    study.ask()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(study.ask, wait_seconds=100, worker="w")
        eventually(study.workers)
        study.tell(0, 1)
        assert study.trial(waiting.result().trials[0].number).origin == "confirm"


def test_a_lucky_best_is_pointed_out_and_the_advice_unseats_it(client):
    study, settings = noisy_slope(client)
    (advice,) = [each for each in study.advice() if each.kind == "lucky"]
    assert study.trial(advice.trial).params["x"] < 10
    assert "`confirm: {}` and `max_trials: 75`" in advice.fix
    client.apply(settings | {"confirm": {}, "max_trials": 75})
    assert finish(study, lambda trial: trial.params["x"] + trial.seed % 100 / 100).best.params["x"] < 10
    assert "lucky" not in {each.kind for each in study.advice()}


def test_finalists_are_found_behind_any_number_of_results_that_a_rule_forbids(client):
    space = {"x": {"type": "int", "low": 0, "high": 99}}
    study = client.create_study(spec(space=space, require=["x >= 90"], confirm={"top": 2, "repeats": 3}, max_trials=30))
    study.add([{"params": {"x": x}, "value": x} for x in range(90)])
    assert finish(study, lambda trial: trial.params["x"]).confirmation.params == {"x": 90}


def test_imports_with_lower_losses_leave_a_place_for_the_studys_own_best(client):
    space = {"x": {"type": "int", "low": 0, "high": 49}}
    study = client.create_study(spec(space=space, confirm={"top": 3, "repeats": 3}, max_trials=12))
    study.add([{"params": {"x": x}, "value": x - 100} for x in range(40)])
    study.add([{"params": {"x": 45}}, {"params": {"x": 49}}])
    info = finish(study, lambda trial: 50 - trial.params["x"])
    assert {trial.params["x"] for trial in study.trials() if trial.origin == "confirm"} == {0, 1, 49}
    assert info.best.params == info.confirmation.params == {"x": 49}


def with_reruns(client, repeats):
    """A study whose one finalist's reruns have all been handed out."""
    study = client.create_study(spec(confirm={"top": 1, "repeats": repeats}, max_trials=1 + repeats))
    study.tell(study.ask().trials[0].number, 1)
    return study, [trial.number for trial in study.ask(count=repeats).trials]


def test_crashed_reruns_are_reported_and_cancelled_ones_do_not_count(client):
    study, (first, second, crashed, *cancelled) = with_reruns(client, 5)
    study.tell(first, 2)
    study.tell(second, 4)
    study.tell(crashed, error="diverged")
    for number in cancelled:
        study.cancel(number)
    confirmed = study.info().confirmation
    assert (confirmed.value.mean, confirmed.reruns, confirmed.unsound) == (3, 3, 1)
    assert "1 of its 3 reruns failed" in graspd("best", "s").stdout


def test_a_best_trial_whose_reruns_crashed_is_called_unconfirmed(client):
    study, reruns = with_reruns(client, 2)
    for number in reruns:
        study.tell(number, error="diverged")
    assert study.info().confirmation is None
    assert "Not confirmed" in graspd("best", "s").stdout


def test_a_gain_that_is_only_luck_is_within_noise(client):
    study = client.create_study(spec(space=SPACE, confirm={}, max_trials=100))
    info = finish(study, lambda trial: np.random.default_rng(trial.seed).normal())
    assert (info.reason, info.confirmation.within_noise) == ("exhausted", True)


def test_reruns_under_a_fixed_seed_do_not_pass_luck_off_as_confirmed(client):
    study = client.create_study(spec(space=SPACE, confirm={}, max_trials=100))
    confirmed = finish(study, lambda trial: np.random.default_rng(trial.params["x"]).normal()).confirmation
    assert (confirmed.identical, confirmed.within_noise) == (True, None)
    printed = graspd("best", "s").stdout
    assert "may be luck" in printed
    assert not any(word in printed for word in ("Confirmed", "interval"))


def test_reruns_follow_a_reached_target(client):
    study = client.create_study(spec(space=SPACE, confirm={"top": 1, "repeats": 2}, max_trials=50, stop={"target": 8}))
    info = finish(study, lambda trial: trial.params["x"])
    assert (info.reason, info.spent, info.confirmation.reruns) == ("target", 6, 2)


@pytest.mark.parametrize(("means", "spreads"), [([0] * 5, [1] * 5), ([0, 0.5, 1, 2, 4], [3, 1, 0.3, 1, 1])])
def test_the_winners_intervals_cover_though_it_was_chosen_on_the_same_reruns(means, spreads):
    rng, runs, covered = np.random.default_rng(0), 1500, np.zeros(3)
    for _ in range(runs):
        reruns, baseline = rng.normal(means, spreads, (5, 5)).T, rng.normal(2, 1, 5).tolist()
        winner = reruns.mean(axis=1).argmin()
        losses, truth = reruns[winner].tolist(), means[winner]
        claims = [(mean_interval(losses, 5), truth), (gain_interval(losses, baseline, 5), 2 - truth)]
        claims.append((mean_interval(losses, 1), truth))
        covered += [interval.low <= true <= interval.high for interval, true in claims]
    value, gain, uncorrected = covered / runs
    assert min(value, gain) >= 0.95
    assert uncorrected < 0.95 or len(set(means)) > 1, "among equals, choosing should spoil a plain interval"
