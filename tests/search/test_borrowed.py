"""Imported results teach the sampler only while the study's own agree with them."""

import random

import pytest

from tests.search.studies import LEARNING, Study, bowl, floats, trial


def warm(sampler, source, seed=0, **settings):
    study = Study(floats(4), sampler, seed, **settings)
    earlier = Study(floats(4), "auto", 100 + seed).run(source, 40).trials
    study.add([trial(each.number, each.params, metrics=each.metrics, origin="import") for each in earlier])
    return study


def moved(params):
    return sum((value - 0.45) ** 2 for value in params.values())


@pytest.mark.parametrize("offset", [-1, 1])
@pytest.mark.parametrize("sampler", LEARNING)
def test_results_of_a_related_task_do_not_hold_the_search_at_their_optimum(sampler, offset):
    study = warm(sampler, lambda p: moved(p) + offset).run(bowl, 80, workers=3)
    assert study.search.history.aside == 40
    assert min(map(bowl, study.points[40:])) < 0.02  # it is 0.09 at the imports' optimum


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("seed", range(3))
def test_results_of_the_same_task_stay_in_use(seed, noise):
    rng = random.Random(seed)

    def measure(params):
        return bowl(params) + rng.gauss(0, noise)

    history = warm("auto", measure, seed).run(measure, 20, workers=3).search.history
    assert (history.aside, history.feasible.sum()) == (0, 60)


def test_they_come_back_once_the_results_at_odds_with_them_are_excluded():
    study = warm("tpe", bowl).run(lambda p: bowl(p) + 5, 6)
    assert study.search.history.feasible.sum() == 6
    study.search.observe([each.model_copy(update={"excluded": True}) for each in study.trials[40:]])
    study.ask()
    assert study.search.history.feasible.sum() == 40


def test_they_stay_aside_once_they_are_all_excluded():
    study = warm("tpe", bowl).run(lambda p: bowl(p) + 5, 6)
    study.search.observe([each.model_copy(update={"excluded": True}) for each in study.trials[:40]])
    study.ask()
    assert (study.search.history.aside, len(study.search.history.seen)) == (40, 7)


def test_a_constraint_measured_on_other_hardware_is_noticed():
    study = warm("auto", lambda p: {"value": bowl(p), "ms": p["x0"]}, constraints=["ms < 5"])
    study.run(lambda p: {"value": bowl(p), "ms": p["x0"] + 4.8}, 10)
    assert study.search.history.aside == 40


def test_imports_take_none_of_the_budget_by_which_grasp_plans():
    def width(max_trials):
        low, high = warm("grasp", bowl, max_trials=max_trials).ask()[0].note.box["x0"]
        return high - low

    assert width(max_trials=40) == width(max_trials=1000)
