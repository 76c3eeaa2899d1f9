"""`graspd init`, the schema, `graspd ask`, `graspd report` and `graspd tell`."""

import json
import re
from pathlib import Path

import jsonschema_rs
import pytest

from graspd import Conflict, Invalid
from graspd.studyfile import load_study, read_document
from tests.support import graspd, spec


def test_init_writes_a_study_whose_every_commented_setting_works(cli):
    cli("init", "2024.yaml")
    path = Path("2024.yaml")
    assert load_study(path).spec.name == "2024"
    with pytest.raises(Conflict, match="exists"):
        cli("init", path)
    path.write_text(re.sub(r"# (?=[a-z_]+: )", "", path.read_text()))
    assert load_study(path).spec.early_stopping.name == "asha"
    schema = json.loads(Path(re.search(r"\$schema=(.*)", path.read_text())[1]).read_text())
    jsonschema_rs.validate(schema, read_document(path))


@pytest.mark.parametrize(
    ("settings", "is_valid"),
    [
        ({"$schema": "graspd.schema.json", "objective": ["a", {"metric": "b"}], "sampler": {"name": "gp"}}, True),
        ({"objective": "loss", "stop": {"after": 60}, "run": {"command": ["python", "x.py", 3]}}, True),
        ({"space": {"a": {"type": "choice", "values": [1, None]}, "b": {"type": "normal", "when": {"a": 1}}}}, True),
        ({"max_trial": 3}, False),
        ({"max_trials": 0}, False),
        ({"sampler": "best"}, False),
        ({"space": {"x": {"type": "float", "low": 0}}}, False),
        ({"space": {"x": {"type": "int", "low": 0.5, "high": 2}}}, False),
    ],
)
def test_the_schema_and_the_reader_agree(cli, settings, is_valid):
    assert jsonschema_rs.is_valid(json.loads(cli("schema").stdout), spec(**settings)) == is_valid
    Path("s.json").write_text(json.dumps(spec(**settings)))
    if is_valid:
        load_study("s.json")
    else:
        with pytest.raises(Invalid):
            load_study("s.json")


def test_an_experiment_by_hand_needs_no_coordinator(cli):
    Path("s.json").write_text(json.dumps(spec(max_trials=3)))
    shown = graspd("ask", "s.json").stdout
    assert graspd("tell", "s", 0, "-1e-3").stdout == "Trial 0 is complete: value=-0.001, the best so far\n"
    assert f"  x = {json.loads(cli('best', '--json').stdout)['params']['x']}\n" in shown


def test_ask_exits_with_the_reason_when_there_is_no_trial(client, cli):
    client.create_study(spec(max_trials=2, constraints=["ms <= 5"]))
    first, second = map(json.loads, cli("ask", "--count", 5, "--json").stdout.splitlines())
    assert "the last trials are running" in cli("ask", status=4).stderr
    cli("tell", "s", first["number"], "value=1", "ms=-2")
    cli("release", "s", second["number"])
    assert json.loads(cli("ask", "--json", "--wait").stdout)["params"] == second["params"]
    assert cli("tell", "s", 1, "--error", "it cracked").stdout == "Trial 1 is failed: it cracked\n"
    done = cli("ask", "--wait", status=3)
    assert (done.stdout, "its budget is spent" in done.stderr) == ("", True)


def test_report_exits_with_3_when_a_trial_is_stopped_early(client, cli):
    study = client.create_study(spec(objective="loss", early_stopping="asha"))
    study.ask(count=2)
    for step in range(1, 5):
        assert cli("report", "s", 0, step, -1).stdout == "Trial 0 goes on\n"
    cli("report", "s", 1, 1, "loss=5", "ms=2")
    assert "Trial 1 is stopped: asha: loss was 4 at step 3" in cli("report", "s", 1, 3, 4, status=3).stdout
    assert study.trial(1).metrics == {"loss": 4, "ms": 2}
    study.add([{"params": {"x": 0.5}}])
    with pytest.raises(Conflict, match="not been handed out"):
        cli("report", "s", 2, 1, 1)


@pytest.mark.parametrize("words", [[], ["0,5"], ["1", "2"], ["1", "--error", "x"], ["--vlaue=1"], ["other=1"]])
def test_a_result_in_doubt_is_not_recorded(client, cli, words):
    study = client.create_study(spec())
    study.ask()
    with pytest.raises(Invalid):
        cli("tell", "s", 0, *words)
    assert study.trial(0).state == "running"
