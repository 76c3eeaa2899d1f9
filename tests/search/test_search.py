"""The encoding, the history, and what the search does whichever sampler it has."""

from collections import Counter

import numpy as np
import pytest

from graspd.spec import StudySpec
from graspd_server.search import Search, State, pareto_mask
from graspd_server.search.evidence import WorkingSet
from graspd_server.search.samplers.random import RandomSampler
from tests.search.studies import Study, bowl, floats, spelling, trial


def drawn(parameter, count=3000):
    return [p["x"] for p in (t.params for t in Study({"x": parameter, **floats(1)}).ask(count))]


def test_integer_steps_are_equally_likely():
    counts = Counter(drawn({"type": "int", "low": 2, "high": 11, "step": 4}))
    assert counts.keys() == {2, 6, 10}
    assert all(900 < count < 1100 for count in counts.values())


def test_float_steps_are_exact():
    assert set(drawn({"type": "float", "low": 0.1, "high": 0.7, "step": 0.2}, 100)) == {0.1, 0.3, 0.5, 0.7}


def test_a_log_range_is_even_in_decades_and_keeps_its_bounds():
    parameter = {"type": "float", "low": 1e-5, "high": 0.1, "log": True}
    assert np.histogram(np.log10(drawn(parameter)), 4, (-5, -1))[0] == pytest.approx([750] * 4, rel=0.1)
    low, high = Study({"x": parameter}).search.encoding.to_codes(np.array([[0.0], [1.0]])).ravel()
    assert 1e-5 <= low < high <= 0.1


def test_choices_keep_their_types():
    values = [1, True, "1", None, "null", 0, False, 2.0]
    study = Study({"x": {"type": "choice", "values": values}})
    assert {spelling(t.params["x"]) for t in study.ask(20)} == set(map(spelling, values))


def test_weights_and_normal_priors():
    weighted = drawn({"type": "choice", "values": [0, 1], "weights": [1, 4]})
    logs = np.log(drawn({"type": "normal", "mean": 2, "std": 3, "log": True}))
    assert (np.mean(weighted), logs.mean(), logs.std()) == pytest.approx((0.8, 2, 3), rel=0.06)


def test_a_stepped_normal_never_runs_out():
    assert len({t.params["x"] for t in Study({"x": {"type": "normal", "step": 1}}).ask(40)}) == 40


def test_history_follows_trials_in_any_order_and_backwards():
    study = Study(floats(1), objective={"goal": "maximize"}, constraints=["size < 5"])
    history = study.search.history
    study.add(
        [
            trial(5, {"x0": 0.5}, metrics={"value": 2.0, "size": 5.0}),
            trial(0, {"x0": 0.0}, metrics={"value": 1.0, "size": 4.0}),
            trial(1, {"x0": 0.1}, "failed", cause="lost"),
            trial(2, {"x0": 0.2}, "failed", cause="timeout"),
            trial(4, {"x0": 0.4}, metrics={"value": 1.0, "size": 4.0}, excluded=True),
        ]
    )
    ignored, complete = State.IGNORED, State.COMPLETE
    assert history.state.tolist() == [complete, ignored, State.FAILED, ignored, ignored, complete]
    assert history.losses[[0, 5], 0].tolist() == [-1, -2]
    assert np.flatnonzero(history.feasible).tolist() == [0]
    study.add([trial(2, {"x0": 0.2}, "queued"), trial(4, {"x0": 0.4}, metrics={"value": 1.0, "size": 4.0})])
    assert history.state[[2, 4]].tolist() == [State.PENDING, complete]


def test_history_after_an_edit():
    space = {**floats(1), "kind": {"type": "choice", "values": ["a", "b"], "default": "b"}}
    points = [{"x0": 0.2, "gone": 1}, {"x0": 1.01}, {"x0": 3.0}, {"x0": 0.2, "kind": "c"}, {"x0": "text"}, {}]
    study = Study(space)
    study.add([trial(i, params, value=1.0) for i, params in enumerate(points)])
    assert study.search.history.state.tolist() == [State.COMPLETE] * 2 + [State.IGNORED] * 4
    assert study.search.history.rows[:2].tolist() == [[0.2, 0.75], [1.0, 0.75]]


def test_points_that_teach_nothing_are_still_taken():
    study = Study({"x": {"type": "int", "low": 1, "high": 3}})
    study.add([trial(0, {"x": 1}, "cancelled"), trial(1, {"x": 3}, value=1.0, excluded=True), trial(2, {"x": 9})])
    assert [each.params for each in study.ask(3)] == [{"x": 2}]


def test_the_working_set_is_bounded_and_follows_the_best():
    study = Study(floats(2)).run(bowl, 3000, workers=3000)
    working_set, rng = WorkingSet(study.spec, study.search.history), np.random.default_rng(0)
    best = min(study.trials, key=lambda each: each.metrics["value"])
    assert best.number in working_set.read(rng).results
    assert len(working_set.read(rng).results) <= 384
    best.excluded = True
    study.search.observe([best])
    (running,) = study.ask()
    evidence = working_set.read(rng)
    assert best.number not in evidence.results
    assert evidence.pending.tolist() == [running.number]


def test_a_rule_that_nothing_meets_ends_the_search():
    assert Study(floats(2), require=["x0 > 2"]).ask() == []


def test_rules_that_random_points_hardly_ever_meet():
    digits = {name: {"type": "int", "low": 0, "high": 29} for name in "abcde"}
    assert len(Study(digits, require=["a == b", "b == c", "c == d", "d == e"]).ask(40)) == 30
    assert len(Study(floats(10), require=[" + ".join(floats(10)) + " <= 1"]).ask(3)) == 3


WIDTHS = {name: {"type": "int", "low": 1, "high": 4096} for name in "abcd"}


@pytest.mark.parametrize("joined", [False, True])
def test_random_points_spread_over_the_multiples_that_rules_ask_for(joined):
    rules = [f"{name} % 64 == 0" for name in WIDTHS]
    points = [each.params for each in Study(WIDTHS, require=" and ".join(rules) if joined else rules).ask(20)]
    assert all(len({point[name] for point in points}) > 10 for name in WIDTHS)


@pytest.mark.parametrize("sampler", ["gp", "tpe", "grasp"])
def test_a_sampler_finds_its_way_among_multiples(sampler):
    study = Study(WIDTHS, sampler, max_trials=40, require=[f"{name} % 64 == 0" for name in WIDTHS])
    study.run(lambda p: max(abs(value - 1280) for value in p.values()), 40)
    assert {each.origin for each in study.trials[10:]} == {sampler}
    assert study.best <= 448  # one random point in 330 is as near


def test_a_sampler_that_raises_gives_way_to_a_random_point(monkeypatch, caplog):
    monkeypatch.setattr(RandomSampler, "sample", lambda *_: 1 / 0)
    assert [each.origin for each in Study(floats(2)).search.suggest(2, 0)] == ["fallback"] * 2
    assert "ZeroDivisionError" in caplog.text


def test_baseline():
    space = {
        "lr": {"type": "float", "low": 1e-5, "high": 0.1, "log": True, "default": 3e-4},
        "width": {"type": "int", "low": 1, "high": 9},
        "kind": {"type": "choice", "values": ["a", "b", "c"]},
        "deep": {"type": "choice", "values": [False, True], "default": True},
        "depth": {"type": "float", "low": 0, "high": 4, "when": {"deep": True}},
        "other": {"type": "int", "low": 0, "high": 4, "default": 1, "when": {"kind": "b"}},
    }
    expected = {"lr": 3e-4, "width": 5, "kind": "a", "deep": True, "depth": 2.0}
    assert spelling(Study(space).search.baseline()) == spelling(expected)
    assert Study(floats(1)).search.baseline() is None


@pytest.mark.parametrize("objectives", [1, 2, 3, 4])
def test_pareto_mask_agrees_with_the_definition(objectives):
    losses = np.random.default_rng(objectives).integers(0, 8, (150, objectives)).astype(float)
    losses = losses[losses.sum(axis=1) >= 3 * objectives]
    dominated = [((losses <= row).all(axis=1) & (losses < row).any(axis=1)).any() for row in losses]
    assert pareto_mask(losses).tolist() == [not each for each in dominated]
    assert pareto_mask(np.full((2, objectives), np.nan)).tolist() == [False, False]


def test_the_first_point_has_no_rounding_errors():
    space = {"lr": {"type": "float", "low": 1e-5, "high": 0.1, "log": True}}
    (first,) = Search(StudySpec(name="s", space=space), 0).suggest(1, 0)
    assert first.params == {"lr": 0.001}
