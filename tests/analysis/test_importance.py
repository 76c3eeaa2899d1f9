import math
import random

import numpy as np
import pytest

from graspd.errors import Invalid
from tests.analysis.studies import BRANCHED, CUBE, get, play, searched, unit
from tests.support import spec


def shares(study, metric=None):
    return {each.parameter: each.importance for each in study.importance(metric).parameters}


def ishigami(p):
    return math.sin(p["a"]) + 7 * math.sin(p["b"]) ** 2 + 0.1 * p["c"] ** 4 * math.sin(p["a"])


LISTED = {"k": {"type": "choice", "values": [1, True, "1", None]}, "n": {"type": "int", "low": 0, "high": 3}}
LOGS = {"lr": unit(1e-6, 1, log=True), "z": {"type": "normal"}}

# Sobol's total effects, from their formulas.
KNOWN = {
    "linear": (CUBE, lambda p: 3 * p["a"] + p["b"], [9, 1, 0, 0]),
    "huge": (CUBE, lambda p: 1e307 * (3 * p["a"] + p["b"]), [9, 1, 0, 0]),
    "interaction only": ({n: unit(-1, 1) for n in "abcd"}, lambda p: p["a"] * p["b"], [1, 1, 0, 0]),
    "ishigami": ({n: unit(-math.pi, math.pi) for n in "abcd"}, ishigami, [0.558, 0.442, 0.244, 0]),
    "log and normal": (LOGS, lambda p: math.log10(p["lr"]) + p["z"], [3, 1]),
    "choice and int": (
        LISTED | {"x": unit()},
        lambda p: 2 * (p["k"] is True) + p["n"] + p["x"],
        [3 / 4, 5 / 4, 1 / 12],
    ),
    "idle child": (BRANCHED, lambda p: (p["optimizer"] == "sgd") + p["x"], [1 / 4, 0, 1 / 12]),
    "busy child": (BRANCHED, lambda p: 2 * p.get("momentum", 0.5) + p["x"], [1 / 12, 1 / 6, 1 / 12]),
}


@pytest.mark.parametrize(("space", "function", "totals"), KNOWN.values(), ids=KNOWN)
def test_importance_is_the_total_effect(client, space, function, totals):
    found = shares(searched(client, function, 400, space=space))
    assert found == pytest.approx(dict(zip(space, np.divide(totals, sum(totals)), strict=True)), abs=0.07)


@pytest.mark.parametrize("seed", range(3))
def test_an_idle_parameter_does_not_pass_for_the_cause_of_a_good_cluster(client, seed):
    study, rng = client.create_study(spec(space=CUBE)), np.random.default_rng(seed)
    rows = rng.random((200, 4))
    distances = np.abs(rows[:, :2] - [0.4, 0.6]).sum(axis=1)
    # As with a sampler that has settled, most good trials share a value of the idle `c`.
    rows[(distances < np.median(distances)) & (rng.random(200) < 0.9), 2] = 1
    study.add(
        {"params": dict(zip(CUBE, row, strict=True)), "value": math.exp(12 * distance)}
        for row, distance in zip(rows.tolist(), distances, strict=True)
    )
    found = shares(study)
    assert min(found["a"], found["b"]) > 0.02 > max(found["c"], found["d"])


def test_diverged_trials_do_not_hide_the_other_parameters(client):
    study = searched(client, lambda p: 1e9 * p["a"] if p["a"] > 0.8 else p["b"])
    assert study.importance().scale == "compressed"
    found = shares(study)
    assert min(found["a"], found["b"]) > 0.03 > max(found["c"], found["d"])


def test_trials_stopped_early_count_but_the_training_that_they_lack_does_not(client):
    study, rng = client.create_study(spec(space=CUBE)), random.Random(0)
    points = [{name: rng.random() for name in CUBE} for _ in range(300)]
    # Among the survivors `a` does nothing. `c` happens to go with being stopped, as when a sampler moves on.
    stopped = [p["a"] > 0.5 or (p["c"] > 0.5 and p["b"] > 0.5) for p in points]
    study.add(
        {"params": p, "value": 4 * max(0, p["a"] - 0.5) + p["b"] + 5 * is_stopped, "stopped": is_stopped}
        for p, is_stopped in zip(points, stopped, strict=True)
    )
    found = shares(study)
    assert found["a"] > 0.6
    assert found["c"] < 0.03


def test_noise_is_reported_as_unexplained(client):
    rng = random.Random(0)
    assert searched(client, lambda _: rng.random()).importance().fit < 0.1


@pytest.mark.parametrize(("count", "function"), [(5, lambda p: p["a"]), (30, lambda _: 1.0), (30, lambda _: "crash")])
def test_nothing_is_claimed_without_evidence(client, http, count, function):
    assert searched(client, function, count).importance().parameters == []
    assert get(http, "effects")["parameters"] == []


def test_each_objective_and_constraint_has_its_own(client):
    results = lambda p: {"loss": p["a"], "size": p["b"], "ms": p["c"]}  # noqa: E731
    study = searched(client, results, 80, objective=["loss", "size"], constraints=["ms < 0.5"])
    assert [next(iter(shares(study, metric))) for metric in (None, "size", "ms")] == ["a", "b", "c"]
    with pytest.raises(Invalid, match="loss, size, ms"):
        study.importance("other")


def test_excluding_a_trial_takes_it_out_at_once(client):
    study = play(client.create_study(spec(space=CUBE)), lambda p: p["a"], 40)
    assert study.importance().trials == 40
    study.exclude(3)
    assert study.importance().trials == 39


@pytest.mark.parametrize("goal", ["minimize", "maximize"])
def test_effects_trace_the_function_within_each_branch(client, http, goal):
    def function(p):
        return 4 * (p["x"] - 0.5) ** 2 + (2 + p["momentum"] if "momentum" in p else 0)

    searched(client, function, 400, space=BRANCHED, objective={"goal": goal})
    effects = {each["parameter"]: each for each in get(http, "effects")["parameters"]}
    assert effects["optimizer"]["values"] == ["sgd", "adam"]
    assert effects["optimizer"]["means"] == pytest.approx([2.5 + 1 / 3, 1 / 3], abs=0.15)
    momentum, x = effects["momentum"], effects["x"]
    assert momentum["means"] == pytest.approx([2 + 1 / 3 + value for value in momentum["values"]], abs=0.15)
    assert np.ptp(np.subtract(x["means"], [4 * (value - 0.5) ** 2 for value in x["values"]])) < 0.25
