"""What sets each sampler apart."""

import itertools
import math

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from tests.search.studies import Study, bowl, floats, spelling


def rippled(p):
    return (p["x0"] - 3) ** 2 + (p["x1"] + 2) ** 2 + 10 * math.sin(p["x0"]) * math.cos(p["x1"])


def test_grasp_escapes_a_trap():
    bests = [Study(floats(2, -10, 10), "grasp", s, max_trials=150).run(rippled, 150, 5).best for s in range(10)]
    assert sum(best < -7.2191 + 0.1 for best in bests) >= 8


def test_grasp_explores_shrinks_its_box_and_restarts_with_no_budget():
    trials = Study(floats(2, -10, 10), "grasp").run(bowl, 160).trials
    phases = [phase for phase, _ in itertools.groupby(each.note.phase for each in trials)]
    assert phases[:5] == ["explore", "refine", "restart", "explore", "refine"]
    boxed = [(each.params["x0"], *each.note.box["x0"]) for each in trials if each.note.box]
    assert all(-10 <= low <= x + 1e-9 and x - 1e-9 <= high <= 10 for x, low, high in boxed)
    widths = [high - low for _, low, high in boxed]
    assert min(widths) < widths[0] / 5


def test_a_rebuilt_grasp_carries_on_where_it_was():
    study = Study(floats(2, -10, 10), "grasp").run(bowl, 90)
    assert any(each.note.phase == "restart" for each in study.trials)
    rebuilt = Study(floats(2, -10, 10), "grasp")
    rebuilt.add(study.trials[::-1])
    assert rebuilt.search.suggest(3, 90) == study.search.suggest(3, 90)


def test_a_grid_takes_its_density_from_the_budget():
    space = {
        "kind": {"type": "choice", "values": ["a", "b"]},
        "lr": {"type": "float", "low": 1e-4, "high": 0.1, "log": True},
        "decay": {"type": "float", "low": 0, "high": 3, "when": {"kind": "b"}},
    }
    study = Study(space, "grid", max_trials=25)
    points = [each.params for each in study.ask(4 + 4 * 4)]
    assert sorted({p["lr"] for p in points}) == pytest.approx([1e-4, 1e-3, 1e-2, 1e-1])
    assert sorted({p["decay"] for p in points if "decay" in p}) == pytest.approx([0, 1, 2, 3])
    assert [each.origin for each in study.ask(5)] == ["grid"] * 5


def test_a_rebuilt_grid_finishes_the_same_cells():
    whole = Study(floats(2), "grid", max_trials=25).run(bowl, 25)
    rebuilt = Study(floats(2), "grid", max_trials=25)
    rebuilt.add(whole.trials[:11])
    assert list(map(spelling, rebuilt.run(bowl, 14).points)) == list(map(spelling, whole.points))


@pytest.mark.parametrize("sampler", ["tpe-paper", "gp-paper"])
def test_the_paper_variants_start_at_random_and_then_learn(sampler):
    study = Study(floats(3), sampler).run(bowl, 70)
    assert [each.origin == "random" for each in study.trials] == [True] * 30 + [False] * 40
    assert min(map(bowl, study.points[30:])) < min(map(bowl, study.points[:30])) / 4


def test_liars_keep_running_trials_apart():
    past = Study(floats(2)).run(bowl, 8).trials
    gaps = {}
    for liar in ("best", "mean", "worst", "believer"):
        study = Study(floats(2), {"name": "gp", "liar": liar})
        study.add(list(past))
        gaps[liar] = pdist([list(study.ask()[0].params.values()) for _ in range(6)])
    assert min(map(np.min, gaps.values())) > 0.005
    assert gaps["best"].mean() < gaps["worst"].mean()


def test_the_gp_keeps_gaining_precision_in_a_long_study():
    assert Study(floats(3), "gp").run(bowl, 220, workers=4).best < 1e-8


def test_auto_hands_a_very_large_batch_to_tpe():
    study = Study(floats(2), "auto").run(bowl, 10)
    assert [{each.origin for each in study.ask(count)} for count in (4, 200)] == [{"gp"}, {"tpe"}]


def test_the_gp_looks_further_once_its_trust_region_is_used_up():
    space = {name: {"type": "int", "low": 0, "high": 7} for name in "xy"}
    assert {each.origin for each in Study(space, "gp").run(bowl, 40).trials} == {"gp"}


def loss_and_size(p):
    size, diverged = 2 ** (10 * p["x0"]), p["x1"] > 0.7
    return {"loss": 1e9 if diverged else size**-0.3 + sum((p[f"x{i}"] - 0.5) ** 2 for i in (1, 2, 3, 4)), "size": size}


def test_the_front_reaches_the_large_models_though_some_trials_diverge():
    studies = [Study(floats(5), "gp", seed, objective=["loss", "size"]).run(loss_and_size, 35, 4) for seed in range(5)]
    lowest = [min(each.metrics["loss"] for each in study.trials) for study in studies]
    assert np.median(lowest) < 0.17  # the least possible is 0.125
