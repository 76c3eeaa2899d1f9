"""Whole studies, from one coordinator to another."""

import gzip
import json
from pathlib import Path

import pytest

import graspd
from graspd import Conflict
from graspd_server.lifecycle import restoring
from tests.support import spec

SPACE = {"x": {"type": "float", "low": 0, "high": 1}, "c": {"type": "choice", "values": [1, True, None, "a"]}}
SETTINGS = {"space": SPACE, "early_stopping": "median", "max_trials": 30, "constraints": ["value >= 0"]}


@pytest.fixture
def study(client):
    """It has every state, a repeated attempt, steps, rungs, a log, workers and a range that was narrowed."""
    study = client.create_study(spec(**SETTINGS))
    for loss in (0.3, 0.2, 0.1, 9):
        (trial,) = study.ask(worker="w1", host="h", gpus=["0"], lease_seconds=600).trials
        beats = (study.heartbeat(trial.number, attempt=trial.attempt, step=s, metrics={"value": loss}) for s in (1, 3))
        if all(beat.action == "continue" for beat in beats):
            study.tell(trial.number, loss)
    failed, released, cancelled, excluded, infeasible, _ = study.ask(count=6, worker="w2").trials
    study.tell(failed.number, error="boom", log="é\n")
    study.release(released.number, attempt=released.attempt)
    study.cancel(cancelled.number)
    study.exclude(study.tell(excluded.number, 0).number)
    study.tell(infeasible.number, -1)
    study.add([{"params": {"x": 0.99, "c": None}, "value": 5, "repeat": True}] * 2)
    client.apply(spec(**SETTINGS | {"space": SPACE | {"x": SPACE["x"] | {"high": 0.9}}}))
    assert all(count for _, count in study.info().counts)
    return study


def lines_of(content):
    return [json.loads(line) for line in gzip.decompress(content).splitlines()]


def packed(lines):
    return gzip.compress("".join(json.dumps(line) + "\n" for line in lines).encode())


def archive(study):
    return b"".join(study.connection.download(f"{study.path}/archive"))


def summary(study):
    return study.info().model_dump(exclude={"id", "now", "elapsed"})


@pytest.mark.both_databases
def test_nothing_is_lost_on_the_way_to_another_coordinator_and_back(cli, study):
    before, lines = summary(study), lines_of(archive(study))
    details = [study.trial(trial.number) for trial in study.trials()]
    assert {key for line in lines[1:] for key in line} == {"trial", "step", "rung", "log", "worker", "end"}
    cli("export", "-o", "s.graspd")
    cli("import", "s.graspd", "--db", "other.db")
    cli("export", "-o", "back.graspd", "--db", "other.db")
    study.delete()
    cli("import", "back.graspd")
    assert lines_of(archive(study)) == lines
    assert summary(study) == before
    assert [study.trial(trial.number) for trial in study.trials()] == details


def test_the_imported_study_goes_on(cli, study):
    cli("export", "-o", "s.graspd")
    cli("import", "s.graspd", "--db", "other.db")
    with graspd.open("other.db") as other:
        moved = other.create_study(spec(**SETTINGS))  # a worker with the first version of the file
        (running,) = moved.trials("running")
        moved.tell(running.number, 0.05, attempt=running.attempts[-1].id)
        for trial in moved:
            trial.tell(1.0)
        assert (moved.info().spent, moved.best.number) == (30, running.number)


@pytest.mark.both_databases
def test_rows_beyond_one_page_arrive(client, http):
    study = client.create_study(spec())
    study.add({"params": {"x": n / 3000}, "value": n} for n in range(2500))
    for trial in study.ask(count=3).trials:
        reports = [{"step": step, "metrics": {"value": step}} for step in range(900)]
        study.heartbeat(trial.number, attempt=trial.attempt, reports=reports)
    assert http.post("/v1/archives?name=t", content=archive(study)).status_code == 201
    assert list(client.study("t").trials()) == list(study.trials())
    assert client.study("t").trial(2502) == study.trial(2502)


def test_a_confirmed_study_keeps_its_winner(client, http):
    study = client.create_study(spec(max_trials=10, confirm={"top": 2, "repeats": 2}))
    for trial in study:
        trial.tell(trial.params["x"] + trial.number / 1000)
    copy = http.post("/v1/archives?name=t", content=archive(study)).json()
    assert copy["confirmation"] == study.info().confirmation.model_dump()


def test_a_name_that_is_taken_is_refused(client, cli, study):
    cli("export", "-o", "s.graspd")
    with pytest.raises(Conflict, match="another name"):
        cli("import", "s.graspd")
    cli("import", "s.graspd", "t")
    assert client.study("t").best == study.best
    assert Path("s.graspd").read_bytes()[:2] == b"\x1f\x8b"


def test_totals_are_counted_from_the_trials(http, study):
    head, *rest = lines_of(archive(study))
    head["progress"] |= {"counts": {"running": 99}, "spent": -4, "best": 77, "best_loss": -9, "unleased": 5}
    copy = http.post("/v1/archives?name=t", content=packed([head, *rest])).json()
    assert [copy[key] for key in ("counts", "spent", "best")] == [
        summary(study)[k] for k in ("counts", "spent", "best")
    ]


def damaged(lines):
    """Each archive, with a word that its refusal must contain."""

    def edited(kind, **fields):
        at = next(index for index, line in enumerate(lines) if kind in line)
        return packed([*lines[:at], lines[at] | {kind: lines[at][kind] | fields}, *lines[at + 1 :]])

    yield b"", "line 1"
    yield b"x,value\n", "no archive"
    yield packed(lines)[:-20], "damaged"
    yield packed(lines[:-1]), "stops short"
    yield packed([*lines, lines[1]]), "after the end"
    yield packed([lines[0] | {"version": 2}, *lines[1:]]), "version"
    yield packed([lines[0], *lines[2:]]), "line 2: trial 1 stands where"
    yield edited("progress", next_number=99), "of its 99 trials"
    yield edited("progress", baseline=99), "trial 99"
    yield edited("progress", second_chances=-1), "second_chances"
    yield edited("progress", reruns={"of": {"0": [99]}, "finalists": [0], "baseline": None}), "trial 99"
    yield edited("trial", value=-5), "do not follow"
    yield edited("trial", value=float("nan")), "finite"
    yield edited("trial", metrics={}), "needs the metrics"
    yield edited("trial", seed=2**63), "seed"
    yield edited("trial", note={"phase": "a", "box": {"x": [0, float("inf")]}}), "note"
    yield edited("trial", repeat=1), "repeat"
    yield edited("trial", origin="\ud800"), "line 2"
    yield edited("trial", params={"x": 0.5}), "c: it is missing"
    yield edited("trial", params={"x": 7, "c": 1}), "allows 7"
    yield edited("trial", params={"x": 0.5, "c": [1]}), "allows [1]"
    yield edited("trial", params={"x": 0.5, "c": 1, "y": 1}), "not a parameter"
    yield edited("trial", state="running", attempts=[], value=None, feasible=None, finished_at=None), "held by"
    yield edited("step", number=99), "trial 99"
    yield edited("rung", rung=2**63), "rung"
    yield edited("worker", name="a\0"), "name"


@pytest.mark.both_databases
def test_a_damaged_archive_is_refused_and_leaves_nothing(client, http, study):
    for content, cause in damaged(lines_of(archive(study))):
        reply = http.post("/v1/archives?name=t", content=content)
        assert reply.status_code == 422, cause
        assert cause in reply.json()["detail"]
        assert [info.name for info in client.studies()] == ["s"]


def test_an_archive_that_unpacks_past_the_limit_is_refused(http, study, monkeypatch):
    monkeypatch.setattr(restoring, "UNPACKED_BYTES", 4000)
    assert http.post("/v1/archives?name=t", content=archive(study)).status_code == 413
    assert http.get("/v1/studies/t/archive").status_code == 404
