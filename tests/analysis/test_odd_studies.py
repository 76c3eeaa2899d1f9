"""Whatever a study holds, every route answers with strict JSON."""

import itertools
import json

import pytest

from tests.analysis.studies import BRANCHED, ROUTES, play, unit
from tests.support import spec

SPACES = {
    "one point": {"x": unit(2, 2), "k": {"type": "choice", "values": [None]}, "y": unit()},
    "extreme ranges": {"wide": unit(1e-300, 1e300, log=True), "far": unit(-8e307, 8e307), "tiny": unit(0, 5e-324)},
    "huge integers": {
        "n": {"type": "int", "low": -(2**52), "high": 2**52},
        "m": {"type": "int", "low": 1, "high": 2**53, "log": True},
    },
    "normals": {"z": {"type": "normal", "log": True, "step": 0.5}, "w": {"type": "normal", "std": 1e298}},
    "many values": {
        "k": {"type": "choice", "values": list(range(500))},
        "o": {"type": "ordinal", "values": ["b", 1, None]},
    },
    "rare branch": {"k": {"type": "int", "low": 0, "high": 999}, "x": unit(when={"k": [5]})},
    "many parameters": {f"x{index}": unit() for index in range(300)},
}


def check_routes(http):
    queries = [(route, {}) for route in ROUTES] + [("trials", {"sort": "-rank", "where": "duration>=0"})]
    for route, query in queries:
        reply = http.get(f"/v1/studies/s/{route}", params=query)
        assert reply.status_code == 200, route
        json.loads(reply.text, parse_constant=pytest.fail)


@pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
def test_odd_spaces_and_results(client, http, space):
    outcomes = itertools.cycle([1.7e308, 0, -1.7e308, 5e-324, "crash", 1, 1, 2])
    study = client.create_study(spec(space=space))
    for count in (1, 40):
        play(study, lambda _: next(outcomes), count)
        check_routes(http)


def test_trials_outside_an_edited_space(client, http):
    study = client.create_study(spec(space=BRANCHED))
    play(study, lambda p: "crash" if p["x"] > 0.8 else p["x"] + (p["optimizer"] == "sgd"), 80)
    check_routes(http)
    narrowed = {"optimizer": {"type": "choice", "values": ["sgd", "lion"]}, "x": unit(0.5, 0.7, step=0.1)}
    client.apply(spec(space=BRANCHED | narrowed | {"new": unit(default=0.5)}))
    check_routes(http)
    play(study, lambda p: p["new"], 20)
    check_routes(http)
    assert "new" in {each.parameter for each in study.importance().parameters}
    assert study.history().best[-1].value == study.best.value
