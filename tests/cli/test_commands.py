import json
import os
from importlib.metadata import version
from pathlib import Path

import pytest

import graspd as library
from tests.support import LINE, graspd, spec

SPACE = LINE | {"kind": {"type": "choice", "values": ["1", True, "\x1b[2J"], "default": "1"}}


def test_a_study_is_steered_from_the_command_line(client):
    Path("s.json").write_text(json.dumps(spec(space=SPACE, max_trials=5)))
    assert json.loads(graspd("create", "s.json", "--json").stdout)["state"] == "running"
    assert "no best trial" in graspd("best", ok=False).stderr
    graspd("add", "s", "x=0.5", "kind=true", "--value", 3)
    graspd("add", "s.json", "x=.25", "kind=1", "--metric", "value=2")
    study = client.study("s")
    study.add([{"params": {"x": 0, "kind": "\x1b[2J"}}])
    study.ask(count=2, worker="by hand")
    study.tell(3, error="line one\nline two")
    assert json.loads(graspd("best", "s", "--json").stdout)["params"] == {"x": 0.25, "kind": "1"}
    assert "rising range" in graspd("exclude", "s", "1-0", ok=False).stderr
    assert graspd("exclude", "s", "0-1").stdout == "Trial 0 is excluded\nTrial 1 is excluded\n"
    graspd("restore", "s", 0)
    status = graspd("status").stdout
    assert "Trials: 2 of 5, and 2 imported (" in status
    assert "Best: trial 0, value=3" in status
    assert "trial 2 on by hand for " in status
    table = graspd("trials").stdout
    assert (len(table.splitlines()), "\x1b" in table) == (5, False)
    ranked = graspd("trials", "--where", "x>0.1", "--sort", "-x", "--limit", 1, "--where", "state=complete", "--json")
    assert [trial["number"] for trial in json.loads(ranked.stdout)] == [0]
    assert graspd("logs").stdout.startswith("Trial 3, failed")
    assert graspd("retry").stdout == "Trial 3 is queued\n"
    assert graspd("cancel", "s", 2).stdout == "Trial 2 is cancelled\n"
    assert "paused" in graspd("pause", "s").stdout
    assert graspd("list").stdout.splitlines()[1].split()[:3] == ["s", "paused", "2/5"]
    assert "running" in graspd("resume", "s").stdout


def test_an_edited_file_names_apply_and_apply_shows_the_difference(client):
    client.create_study(spec()).ask()
    Path("s.json").write_text(json.dumps(spec(sampler="tpe")))
    assert "graspd apply" in graspd("create", "s.json", ok=False).stderr
    assert graspd("apply", "s.json").stdout.startswith('sampler.name: "random" -> "tpe"\n')
    graspd("delete", "s", input="n\n", ok=False)
    assert client.study("s").info().spec.sampler.name == "tpe"
    graspd("delete", "s", "--yes")
    assert json.loads(graspd("list", "--json").stdout) == []


def test_the_version_is_printed():
    assert graspd("--version").stdout == f"graspd {version('graspd')}\n"


@pytest.mark.both_databases
def test_with_a_database_no_coordinator_is_needed(database):
    best = library.minimize(lambda p: p["x"], LINE, max_trials=3, sampler="random", db=database)
    assert json.loads(graspd("best", "minimize", "--json", "--db", database).stdout) == best.model_dump(mode="json")


def test_reading_a_file_changes_nothing():
    with library.open("graspd.db") as client:
        client.create_study(spec()).ask(lease_seconds=0.3)
    before = {path: path.read_bytes() for path in Path().glob("graspd.db*")}
    assert "s is running" in graspd("status").stdout
    assert {path: path.read_bytes() for path in Path().glob("graspd.db*")} == before


@pytest.mark.parametrize(
    ("arguments", "environment", "message"),
    [
        (["list"], {}, "no coordinator is running"),
        (["list"], {"GRASPD_URL": "http://127.0.0.1:9", "GRASPD_TOKEN": "t"}, "cannot reach the coordinator"),
        (["list"], {"GRASPD_URL": "127.0.0.1:9"}, "must start with http"),
        (["list", "--db", "typo.db"], {}, "no database at typo.db"),
        (["pause", "--db", "sqlite:///typo.db"], {}, "no database at"),
        (["import", "s", "results.csv"], {}, "name what to import first"),
        (["export", "results.csv"], {}, "--output results.csv"),
        (["serve", "--db", "mysql://127.0.0.1/x"], {}, "SQLite or PostgreSQL"),
        (["serve", "--db", "no/such/folder.db"], {}, "No such file or directory"),
        (["serve", "--port", "0", "--db", "postgresql://u:s3cret@127.0.0.1:9/x"], {}, "cannot open postgresql"),
    ],
)
def test_a_wrong_address_gets_one_line(arguments, environment, message):
    (line,) = graspd(*arguments, env=os.environ | environment, ok=False).stderr.splitlines()
    assert message in line
    assert "s3cret" not in line
