"""W&B sweeps."""

import json
import math
import os
import sys
from pathlib import Path

import pytest

from graspd import Invalid
from graspd.studyfile import load_study
from graspd.transfer.sweep import convert_sweep
from graspd_worker.pool import Limits
from tests.support import graspd
from tests.worker.support import run_pool


def convert(parameter=None, **settings):
    sweep = {"method": "random", "parameters": {"p": parameter or {"min": 0, "max": 1}}, **settings}
    Path("sweep.json").write_text(json.dumps(sweep))
    return convert_sweep(Path("sweep.json"))


def bounds(distribution, low, high, **rest):
    return {"distribution": distribution, "min": low, "max": high, **rest}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"min": 1, "max": 5}, "{type: int, low: 1, high: 5}"),
        ({"min": 0, "max": 1.0}, "{type: float, low: 0, high: 1.0}"),
        (bounds("uniform", 0, 1), "{type: float, low: 0, high: 1}"),
        (bounds("log_uniform", math.log(1e-4), 0), "{type: float, low: 0.0001, high: 1.0, log: true}"),
        (bounds("log_uniform_values", 1e-4, 1), "{type: float, low: 0.0001, high: 1, log: true}"),
        (bounds("inv_log_uniform", 0, math.log(10)), "{type: float, low: 0.1, high: 1.0, log: true}"),
        (bounds("inv_log_uniform_values", 0.1, 1), "{type: float, low: 0.1, high: 1, log: true}"),
        (bounds("q_uniform", 1, 10, q=3), "{type: int, low: 0, high: 9, step: 3}"),
        (bounds("q_uniform", 1, 10, q=3.0), "{type: float, low: 0.0, high: 9.0, step: 3.0}"),
        (bounds("q_uniform", 0.1, 0.7, q=0.1), "{type: float, low: 0.1, high: 0.7, step: 0.1}"),
        (bounds("q_uniform", 0.5, 3.5), "{type: int, low: 1, high: 3}"),
        (bounds("q_log_uniform_values", 1, 256, q=8), "{type: int, low: 8, high: 256, step: 8, log: true}"),
        (bounds("q_log_uniform", 0, math.log(100)), "{type: int, low: 1, high: 100, log: true}"),
        ({"distribution": "normal"}, "{type: normal, mean: 0, std: 1}"),
        ({"distribution": "log_normal", "mu": -2, "sigma": 0.5}, "{type: normal, mean: -2.0, std: 0.5, log: true}"),
        ({"distribution": "q_normal", "q": 0.5}, "{type: normal, mean: 0, std: 1, step: 0.5}"),
        ({"distribution": "q_normal", "mu": 10, "sigma": 2, "q": 2}, "{type: int, low: 4, high: 16, step: 2}"),
        ({"distribution": "beta"}, "{type: float, low: 0, high: 1}"),
        ({"value": None}, "{type: choice, values: [null]}"),
        ({"values": [64, 16, 32]}, "{type: ordinal, values: [16, 32, 64]}"),
        ({"values": [1, True, "1"]}, "{type: choice, values: [1, true, '1']}"),
        ({"values": [[8, 8], [4]]}, "{type: choice, values: ['[8, 8]', '[4]']}"),
        ({"values": ["a", "b", "a"]}, "{type: choice, values: [a, b], weights: [2, 1]}"),
        ({"values": [1, 2, 3], "probabilities": [0.8, 0, 0.2]}, "{type: choice, values: [1, 3], weights: [0.8, 0.2]}"),
    ],
)
def test_a_parameter_keeps_its_values(given, expected):
    assert f"  p: {expected}\n" in convert(given).to_yaml()


def test_a_grid_steps_from_min_and_leaves_out_max():
    draft = convert(bounds("q_uniform", 1, 10, q=3), method="grid")
    assert draft.document["space"]["p"] == {"type": "int", "low": 1, "high": 7, "step": 3}
    assert any("leaves out max" in note for note in draft.notes)


@pytest.mark.parametrize(
    ("rule", "min_step", "reduction"),
    [({"min_iter": 4}, 4, 3), ({"max_iter": 27, "s": 2}, 3, 3), ({"max_iter": 16, "s": 9, "eta": 2}, 1, 2)],
)
def test_hyperband_becomes_asha_from_its_first_bracket(rule, min_step, reduction):
    stopping = convert(early_terminate={"type": "hyperband", **rule}).check().early_stopping
    assert (stopping.name, stopping.min_step, stopping.reduction) == ("asha", min_step, reduction)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"parameter": {"distribution": "beta", "a": 2}, "job": "x"}, "job: .*; parameters.p: .* like beta"),
        ({"parameter": bounds("log_uniform", 1, 1000)}, "log_uniform_values"),
        ({"parameter": bounds("uniform", 0, 1, q=2)}, "uniform takes no q"),
        ({"parameter": bounds("q_uniform", 9, 1)}, "above max"),
        ({"parameter": {"min": 1}}, "parameters.p: it needs"),
        ({"parameter": {"mni": 1}}, "parameters.p.mni: unknown key"),
        ({"parameter": {"min": 0.1, "max": 1}, "method": "grid"}, "a grid cannot list"),
        ({"parameter": {"value": [1]}, "command": ["x", "${args_json}"]}, "parameters.p: a list"),
        ({"method": "custom"}, "method"),
        ({"command": ["x", "${nope}"]}, r"\$\{nope\} is not one of"),
        ({"command": ["x", "--a=${envvar:A-B}"]}, "envvar:A-B"),
        ({"command": ["${program}"]}, "no program"),
        ({"early_terminate": {"type": "hyperband"}}, "early_terminate: it needs"),
        ({"space": {}}, "a study file already"),
    ],
)
def test_what_cannot_be_expressed_is_refused_by_name(settings, message):
    with pytest.raises(Invalid, match=message):
        convert(**settings)


SCRIPT = """
import json, sys
words = [open(word).read().strip() if word.endswith(".json") else word for word in sys.argv[1:]]
json.dump(words, open("seen", "w"))
print("value=1")
"""
PARAMETERS = {"a": {"value": "x y"}, "b": {"value": False}, "c": {"value": None}}
AS_JSON = '{"a": "x y", "b": false, "c": null}'


@pytest.fixture
def _python_on_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.usefixtures("_python_on_path")
@pytest.mark.parametrize(
    ("macros", "expected"),
    [
        (["${args_no_hyphens}", "{a}", 3], ["a=x y", "b=False", "c=None", "{a}", "3"]),
        (["${args_no_boolean_flags}"], ["--a=x y", "--c=None"]),
        (["${args_no_equals}", "${args_json}"], ["--a", "x y", "--b", "False", "--c", "None", AS_JSON]),
        (["${args_append_hydra}", "${args_json_file}"], ["+a='x y'", "+b=false", "+c=null", AS_JSON]),
        (["${args_override_hydra}"], ["++a='x y'", "++b=false", "++c=null"]),
        (
            ["--at=${envvar:DATA}/it's", "$x {a}", "${args}"],
            ["--at=$(id) z/it's", "$x {a}", "--a=x y", "--b=False", "--c=None"],
        ),
    ],
)
def test_the_script_gets_the_words_of_each_macro(client, monkeypatch, macros, expected):
    monkeypatch.setenv("DATA", "$(id) z")
    Path("train.py").write_text(SCRIPT)
    command = ["${env}", "${interpreter}", "${program}", *macros]
    Path("study.yaml").write_text(text := convert(parameters=PARAMETERS, program="train.py", command=command).to_yaml())
    assert "$(id)" not in text
    run_pool(client, "study.yaml", 1, Limits())
    assert json.loads(Path("seen").read_text()) == expected


SWEEP = """
program: train.py
name: first try
project: demo
method: Bayes
run_cap: 4
metric: {name: val/acc, goal: maximize, target: 2}
early_terminate: {type: hyperband, min_iter: 3}
parameters:
  lr: {distribution: log_uniform_values, min: 1e-4, max: 1e-1}
  model:
    parameters:
      layers: {min: 1, max: 3}
"""
TRAIN = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, required=True)
parser.add_argument("--model.layers", type=int, required=True)
print("val/acc:", parser.parse_args().lr)
"""


@pytest.mark.usefixtures("_python_on_path")
def test_a_converted_sweep_runs():
    Path("sweep.yaml").write_text(SWEEP)
    Path("train.py").write_text(TRAIN)
    converted = graspd("import", "sweep.yaml")
    assert {line.partition(":")[0] for line in converted.stderr.splitlines()} == {
        *("name", "project", "metric", "method", "early_terminate", "model", "command")
    }
    Path("study.yaml").write_text(converted.stdout)
    assert load_study("study.yaml").spec.stop.target == 2
    graspd("run", "study.yaml")
    trials = json.loads(graspd("trials", "first-try", "--json").stdout)
    assert len(trials) == 4
    assert all(trial["value"] == trial["params"]["lr"] for trial in trials)
