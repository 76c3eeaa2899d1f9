"""Studies with known results."""

from tests.support import spec


def unit(low=0, high=1, **more):
    return {"type": "float", "low": low, "high": high, **more}


ROUTES = ("trials", "changes", "history", "importance", "effects", "advice", "workers", "timeline", "phases", "curves")
CUBE = {name: unit() for name in "abcd"}
BRANCHED = {
    "optimizer": {"type": "choice", "values": ["sgd", "adam"]},
    "momentum": unit(when={"optimizer": ["sgd"]}),
    "x": unit(),
}


def _told(outcome):
    return {{str: "error", dict: "metrics"}.get(type(outcome), "value"): outcome}


def play(study, function, count, **ask):
    """`function` gives a value, a dict of metrics, or the text of an error."""
    for trial in study.ask(count=count, **ask).trials:
        study.tell(trial.number, attempt=trial.attempt, **_told(function(trial.params)))
    return study


def searched(client, function, count=200, space=CUBE, **settings):
    """The results of a random search, imported, which is far quicker than telling each."""
    source = client.create_study(spec(name="source", space=space))
    points = [trial.params for trial in source.ask(count=count).trials]
    source.delete()
    study = client.create_study(spec(space=space, **settings))
    study.add({"params": params, **_told(function(params))} for params in points)
    return study


def with_values(client, values, **settings):
    """Trial i has the ith value, and x = i."""
    study = client.create_study(spec(space={"x": unit(0, 10**6)}, **settings))
    study.add({"params": {"x": x}, "value": value} for x, value in enumerate(values))
    return study


def get(http, route, **query):
    reply = http.get(f"/v1/studies/s/{route}", params=query)
    assert reply.status_code == 200, reply.text
    return reply.json()


def numbers(trials):
    return [trial["number"] for trial in trials]
