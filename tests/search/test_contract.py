"""What every sampler must do."""

import math

import numpy as np
import pytest

from graspd_server.search.samplers import SAMPLERS as REGISTRY
from tests.search.studies import LEARNING, SAMPLERS, Study, bowl, floats, spelling, trial

every_sampler = pytest.mark.parametrize("sampler", SAMPLERS)
every_learner = pytest.mark.parametrize("sampler", [name for name in LEARNING if name != "auto"])

MIXED = {
    "momentum": {"type": "float", "low": 0, "high": 0.99, "when": {"optimizer": ["sgd"]}},
    "lr": {"type": "float", "low": 1e-5, "high": 0.1, "log": True},
    "dropout": {"type": "float", "low": 0.1, "high": 0.7, "step": 0.2},
    "layers": {"type": "int", "low": 1, "high": 3},
    "batch": {"type": "ordinal", "values": [128, 64, 32]},
    "optimizer": {"type": "choice", "values": ["sgd", "adam"], "weights": [1, 3]},
    "units": {"type": "int", "low": 1, "high": 4096, "log": True, "when": {"layers": [2, 3]}},
    "nesterov": {"type": "choice", "values": [True, False], "when": {"optimizer": "sgd", "layers": 3}},
    "odd": {"type": "choice", "values": [1, True, "1", None, "null", 0, False, 2.0]},
    "shift": {"type": "normal"},
    "scale": {"type": "normal", "log": True, "step": 0.5},
    "fixed": {"type": "float", "low": 2, "high": 2},
}


def mixed_loss(p):
    return (math.log10(p["lr"]) + 3) ** 2 + p["shift"] ** 2 + p.get("momentum", 0.5) + p["layers"]


def distinct(study):
    return len(set(map(spelling, study.points)))


def test_the_contract_covers_the_registry():
    assert REGISTRY.keys() <= set(SAMPLERS)


@every_sampler
def test_points_are_legal_distinct_and_within_the_rules(sampler):
    study = Study(MIXED, sampler, max_trials=45, require=["batch * layers <= 256", "momentum < 0.9"])
    study.run(mixed_loss, 40, workers=4).ask(5)
    assert distinct(study) == 45
    assert all(p["batch"] * p["layers"] <= 256 and p.get("momentum", 0) < 0.9 for p in study.points)
    assert study.trials[-1].origin == sampler.replace("auto", "gp").removesuffix("-paper")


@every_sampler
def test_a_seed_repeats_a_study(sampler):
    first, again, other = (Study(floats(3), sampler, seed).run(bowl, 33).points for seed in (1, 1, 2))
    assert first == again != other


@every_sampler
def test_a_finite_space_ends(sampler):
    space = {name: {"type": "int", "low": 1, "high": size} for name, size in zip("abc", (3, 4, 2), strict=True)}
    study = Study(space, sampler, max_trials=40).run(bowl, 40, workers=6)
    assert len(study.trials) == distinct(study) == 24


@every_sampler
def test_a_finite_tree_with_rules_ends(sampler):
    space = {
        "kind": {"type": "choice", "values": ["a", "b", "c"], "weights": [1, 1, 1e-9]},
        "n": {"type": "int", "low": 1, "high": 8, "log": True, "when": {"kind": ["a", "b"]}},
        "m": {"type": "ordinal", "values": [-1, -2, 3], "when": {"n": [1, 2]}},
    }
    study = Study(space, sampler, require=["n != 5"]).run(lambda p: p.get("n", 0), 100, workers=3)
    assert len(study.trials) == distinct(study) == 1 + 2 * (5 + 2 * 3)


@every_sampler
def test_a_huge_grid_is_not_listed(sampler):
    space = {f"x{i}": {"type": "int", "low": 0, "high": 9} for i in range(12)}
    assert distinct(Study(space, sampler).run(bowl, 12, workers=3)) == 12


@every_sampler
def test_a_suggestion_that_is_not_handed_out_is_not_used_up(sampler):
    study = Study({"x": {"type": "int", "low": 1, "high": 5}}, sampler)
    assert len(study.search.suggest(9, 0)) == len(study.ask(9)) == 5


@every_sampler
@pytest.mark.parametrize(
    ("spacing", "losses"),
    [
        (0.03, [1.0] * 32),
        (1e-13, range(32)),
        (0.03, [1e300, -1e300, 1e308, *range(29)]),
        (0.03, [1e-300 * i for i in range(32)]),
        (0.03, [None] * 32),
        (0.03, [1.0] + [None] * 31),
    ],
    ids=["equal", "crowded", "huge", "tiny", "all failed", "one result"],
)
def test_degenerate_results(sampler, spacing, losses):
    study = Study(floats(2), sampler)
    points = [{"x0": 0.01 + spacing * i, "x1": 0.5} for i in range(32)]
    study.add([trial(i, points[i], "failed" if y is None else "complete", y) for i, y in enumerate(losses)])
    study.ask(3)
    assert distinct(study) == 35


@every_sampler
def test_many_running_and_none_finished(sampler):
    study = Study(MIXED, sampler)
    study.ask(64)
    study.ask()
    assert distinct(study) == 65


@every_sampler
def test_a_long_study_and_a_large_batch(sampler):
    past = Study(floats(3), seed=9).run(bowl, 600, workers=600).trials
    study = Study(floats(3), sampler)
    study.add(past)
    study.run(bowl, 4).ask(140)
    assert distinct(study) == 744


@every_sampler
def test_trials_from_before_an_edit(sampler):
    old = {**floats(2), "kind": {"type": "choice", "values": ["a", "b", "c"]}}
    past = Study(old).run(lambda p: p["x0"], 80).trials
    new = {
        "x0": {"type": "float", "low": 0.4, "high": 2, "log": True},
        "kind": {"type": "choice", "values": ["d", "b", "a"]},
        "added": {"type": "int", "low": 1, "high": 9, "default": 3},
    }
    study = Study(new, sampler)
    study.add(past)
    assert len(study.run(lambda p: p["x0"], 5).trials) == 85


@every_sampler
def test_objectives_constraints_failures_and_stops_together(sampler):
    objective = ["loss", {"metric": "speed", "goal": "maximize"}, "size"]
    study = Study(MIXED, sampler, objective=objective, constraints=["size <= 2", "speed > 40"])
    for _ in range(9):
        for asked in study.ask(4):
            p = asked.params
            metrics = {"loss": mixed_loss(p), "speed": p["batch"], "size": p["layers"]}
            if asked.number % 5 == 0:
                study.tell(asked, {"loss": 1.0}, "stopped")
            else:
                study.tell(asked, None if asked.number % 7 == 0 else metrics)
    assert distinct(study) == 36


@every_learner
@pytest.mark.parametrize("goal", ["minimize", "maximize"])
def test_it_beats_random_search(sampler, goal):
    sign = 1 if goal == "minimize" else -1

    def reached(name, seed):
        study = Study(floats(4), name, seed, max_trials=50, objective={"goal": goal})
        return min(map(bowl, study.run(lambda p: sign * bowl(p), 50, workers=3).points))

    assert 4 * np.mean([reached(sampler, s) for s in range(2)]) < np.mean([reached("random", s) for s in range(9)])


@every_learner
def test_it_learns_where_trials_crash(sampler):
    def loss(p):
        return None if p["x0"] > 0.6 else (p["x0"] - 0.5) ** 2 + (p["x1"] - 0.5) ** 2

    late = Study(floats(2), sampler, max_trials=60).run(loss, 60, workers=2).trials[20:]
    assert sum(each.state == "failed" for each in late) <= 6  # random search: 16


@every_learner
def test_a_partial_loss_does_not_pass_for_a_result(sampler):
    study = Study(floats(2), sampler, max_trials=50)
    for _ in range(50):
        (asked,) = study.ask()
        study.tell(asked, *((-100.0, "stopped") if asked.params["x0"] > 0.6 else (bowl(asked.params),)))
    assert sum(each.state == "stopped" for each in study.trials[20:]) <= 5  # random search: 12


@every_learner
@pytest.mark.parametrize(("rule", "step", "learns"), [("asha", 30, True), ("asha", 1, False), (None, 30, False)])
def test_with_early_stopping_it_learns_from_trials_under_way(sampler, rule, step, learns):
    def next_points(loss):
        study = Study(floats(2), sampler, max_trials=50, early_stopping=rule, constraints=["size <= 1"])
        for asked in study.ask(20):
            asked.step = step
            study.tell(asked, loss(asked.params), "running")
        return [asked.params for asked in study.ask(4)]

    low, high = (next_points(lambda p, sign=sign: sign * p["x0"]) for sign in (1, -1))
    assert np.mean([p["x0"] for p in high]) - np.mean([p["x0"] for p in low]) > 0.4 if learns else low == high


@every_learner
def test_it_closes_in_on_a_constraint(sampler):
    study = Study(floats(4), sampler, max_trials=70, constraints=["total >= 2.4"])
    study.run(lambda p: {"value": bowl(p), "total": sum(p.values())}, 70, workers=2)
    assert min(bowl(p) for p in study.points if sum(p.values()) >= 2.4) < 0.36 + 0.015


@every_learner
@pytest.mark.parametrize("cost", [lambda p: 0, lambda p: 5, lambda p: 1e300 if p["x0"] > 0.4 else -1e-300])
def test_a_flat_or_extreme_constraint_upsets_nothing(sampler, cost):
    study = Study(floats(2), sampler, constraints=["cost <= 0"])
    assert distinct(study.run(lambda p: {"value": 1, "cost": cost(p)}, 40, workers=2)) == 40


@every_learner
def test_it_spreads_along_a_pareto_front(sampler):
    def losses(p):
        off = abs(p["x1"] - 0.3) + abs(p["x2"] - 0.3)
        return {"a": p["x0"] + off, "b": 1 - p["x0"] + off}

    study = Study(floats(3), sampler, max_trials=70, objective=["a", "b"]).run(losses, 70, workers=2)
    close = [p["x0"] for p in study.points if sum(losses(p).values()) < 1.2]
    assert len(close) >= 8  # random search: 1.4
    assert max(close) - min(close) > 0.5
