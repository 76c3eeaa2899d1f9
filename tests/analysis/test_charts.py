import random

import pytest

from graspd.wire import IssuedToken, NewToken
from tests.analysis.studies import CUBE, ROUTES, get, numbers, play, searched, with_values
from tests.support import http_client, spec


@pytest.mark.both_databases
def test_every_route_is_typed_and_open_to_a_read_only_token(client, url, http):
    study = client.create_study(spec())
    issued = client.connection.request("POST", "/v1/tokens", NewToken(name="viewer", role="read"))
    described = http.get("/openapi.json").json()
    with http_client(url, IssuedToken.model_validate_json(issued).token) as viewer, http_client(url, "x") as stranger:
        for route in ROUTES:
            content = described["paths"][f"/v1/studies/{{name}}/{route}"]["get"]["responses"]["200"]["content"]
            schema = described["components"]["schemas"][content["application/json"]["schema"]["$ref"].split("/")[-1]]
            assert get(viewer, route).keys() == schema["properties"].keys()
            assert stranger.get(f"{study.path}/{route}").status_code == 401
            assert viewer.get(f"/v1/studies/other/{route}").status_code == 404


def test_best_so_far_skips_infeasible_and_excluded_trials(client):
    results = iter([(1, 0), (9, 99), (3, 0), (2, 0), (8, 0), (5, 0)])
    settings = {"objective": {"goal": "maximize"}, "constraints": ["ms < 20"]}
    study = searched(client, lambda _: dict(zip(("value", "ms"), next(results), strict=True)), 6, **settings)
    assert [(each.number, each.value) for each in study.history().best] == [(0, 1), (2, 3), (4, 8)]
    study.exclude(4)
    assert [each.number for each in study.history().best] == [0, 2, 5]


@pytest.mark.both_databases
def test_thinning_keeps_the_records_and_the_best(client, http):
    values = random.Random(0).sample(range(3000), 3000)
    with_values(client, values)
    history = get(http, "history", limit=200)
    shown = set(numbers(history["points"]))
    records = [number for number, value in enumerate(values) if value == min(values[: number + 1])]
    assert (history["total"], numbers(history["best"])) == (3000, records)
    assert shown >= {*records, *map(values.index, range(20))}
    assert 150 < len(shown) <= 200
    assert {number // 100 for number in shown} == set(range(30))


def test_thinning_holds_where_every_trial_is_a_record(client, http):
    with_values(client, range(0, -500, -1))
    history = get(http, "history", limit=50)
    assert len(history["points"]) <= 50
    assert numbers(history["best"])[-1] == numbers(history["points"])[-1] == 499


def test_a_refresh_carries_only_changes(client, http):
    study = with_values(client, range(500))
    held = get(http, "history", limit=50)
    play(study, lambda _: 77, 2)
    news = get(http, "history", limit=50, since=held["revision"])
    assert (numbers(news["points"]), news["best"]) == ([500, 501], None)
    study.exclude(0)
    news = get(http, "history", limit=50, since=news["revision"])
    assert [(each["number"], each["excluded"]) for each in news["points"]] == [(0, True), (1, False)]
    assert numbers(news["best"]) == [1]


def test_the_front_follows_new_and_excluded_trials(client):
    study = client.create_study(spec(space=CUBE, objective=["cost", {"metric": "gain", "goal": "maximize"}]))

    def fronts():
        return {each.number for each in study.history().best}, {each.number for each in study.pareto()}

    for _ in range(4):
        play(study, lambda p: {"cost": p["a"], "gain": p["a"] + p["b"]}, 15)
        kept, fresh = fronts()
        assert kept == fresh
        study.exclude(min(fresh))
        kept, fresh = fronts()
        assert kept == fresh


def test_a_namesake_shares_nothing_with_a_deleted_study(client):
    study = searched(client, lambda p: p["a"], 30)
    assert (study.history().total, study.importance().trials) == (30, 30)
    study.delete()
    study = searched(client, lambda p: p["b"], 30)
    assert study.importance().parameters[0].parameter == "b"
    assert study.history().best[-1].value == study.best.params["b"]


@pytest.mark.both_databases
def test_a_long_curve_is_thinned_and_keeps_both_ends(client, http):
    study = client.create_study(spec())
    for trial, steps in zip(study.ask(count=2).trials, (range(5, 3000, 3), range(3)), strict=True):
        reports = [{"step": step, "metrics": {"value": -step, "acc": "NaN" if step == 1 else 1}} for step in steps]
        study.heartbeat(trial.number, attempt=trial.attempt, reports=reports)
    long, short = get(http, "curves")["trials"]
    assert (long["steps"][0], long["steps"][-1], len(long["steps"])) == (5, 2999, 60)
    assert long["values"] == [-step for step in long["steps"]]
    assert short["steps"] == [0, 1, 2]
    assert get(http, "curves", metric="acc")["trials"][1]["steps"] == [0, 2]


def test_the_timeline_keeps_old_running_trials_and_every_attempt(client, http):
    study = client.create_study(spec())
    (first,) = study.ask(worker="quitter").trials
    study.release(0, attempt=first.attempt)
    study.ask(worker="slow", host="node1", gpus=["GPU-1"])
    play(study, lambda _: 1, 30, worker="quick")
    timeline = get(http, "timeline", limit=10)
    spans = [(each["worker"], each["state"]) for each in timeline["trials"][0]["attempts"]]
    assert (len(timeline["numbers"]), spans) == (10, [("quitter", "released"), ("slow", "running")])
    play(study, lambda _: 1, 1)
    assert numbers(get(http, "timeline", limit=10, since=timeline["revision"])["trials"]) == [31]
    slow = next(worker for worker in study.workers() if worker.name == "slow")
    assert (slow.host, slow.gpus, slow.running, slow.live) == ("node1", ["GPU-1"], [0], True)


def test_phases_keep_each_turn(client, http):
    study = client.create_study(spec(space=CUBE, sampler="grasp", max_trials=120))
    for _ in range(30):
        play(study, lambda p: sum((value - 0.3) ** 2 for value in p.values()), 4)
    notes = {trial.number: trial.note for trial in study.trials() if trial.note}
    turns = {number for number, note in notes.items() if number - 1 in notes and note.phase != notes[number - 1].phase}
    shown = {each["number"]: each["note"] for each in get(http, "phases", limit=40)["trials"]}
    assert turns
    assert turns <= shown.keys()
    assert len(shown) <= 40
    assert shown == {number: notes[number].model_dump(mode="json") for number in shown}
