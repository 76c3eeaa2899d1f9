import argparse
import json
import subprocess
import tomllib
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from graspd.client import read_spec
from graspd.errors import Invalid
from graspd.runspec import RunSpec
from graspd.validation import validate
from graspd.wire import Assignment
from graspd_worker import spelling
from graspd_worker.recipe import Recipe
from tests.support import spec

SPACE = {
    "lr": {"type": "float", "low": -1, "high": 1},
    "use_bn": {"type": "choice", "values": [True, False]},
    "text": {"type": "choice", "values": ["a", None]},
    "decay": {"type": "float", "low": 0, "high": 1, "when": {"use_bn": True}},
}
PARAMS = {"lr": 1e-05, "use_bn": False, "text": None}
AWKWARD = ["a b; rm x", "$(id)", "{lr}", 'it\'s "so"', "`id` \\", "", "é\n"]


def recipe(**run):
    return Recipe(validate(RunSpec, {"command": "train", **run}), read_spec(spec(space=SPACE)), Path.cwd())


def launch(params=None, **run):
    trial = Assignment(number=3, attempt="a", params=PARAMS | (params or {}), seed=7)
    return recipe(**run).launch(trial, Path.cwd() / "trials")


@pytest.mark.parametrize(
    ("run", "words"),
    [
        ({}, "--lr=1e-05 --use_bn=False --text=None"),
        ({"args": "spaced", "dashes": True}, "--lr 1e-05 --use-bn False --text None"),
        ({"booleans": "switch"}, "--lr=1e-05 --text=None"),
        ({"booleans": "negatable"}, "--lr=1e-05 --no-use_bn --text=None"),
        ({"args": "plain"}, "lr=1e-05 use_bn=False text=None"),
        ({"args": "hydra"}, "lr=1e-05 use_bn=false text=null"),
        ({"args": "hydra_force"}, "++lr=1e-05 ++use_bn=false ++text=null"),
        ({"args": "hydra", "command": "train opt.name={text}"}, "opt.name=null"),
        ({"args": "none"}, ""),
        ({"args": "none", "command": r"train a;b a>b <s> '>' \; 'c;'"}, "a;b a>b <s> > ; c;"),
        ({"command": "train {trial.seed} {trial.number}", "args": "plain"}, "7 3 lr=1e-05 use_bn=False text=None"),
        ({"command": "train --rate={lr} {{lr}} ${HOME} '{print$1}'"}, "--rate=1e-05 {lr} ${HOME} {print$1}"),
    ],
)
def test_arguments(run, words):
    assert launch(**run).argv[1:] == words.split()


def test_argparse_reads_a_small_negative_number_as_a_value():
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float)
    assert parser.parse_known_args(launch({"lr": -1.5e-07}, args="spaced").argv[1:])[0].lr == -1.5e-07


@pytest.mark.parametrize(("text", "spelt"), [("1", "'1'"), ("null", "'null'"), ("a,b", "'a,b'"), ("${x}", r"'\${x}'")])
def test_hydra_gets_text_as_text(text, spelt):
    assert launch({"text": text}, args="hydra").argv[-1] == f"text={spelt}"


@pytest.mark.parametrize("text", AWKWARD)
def test_text_stays_one_unchanged_argument(text):
    assert launch({"text": text}, command="train {text} {args}").argv[1::3] == [text, f"--text={text}"]
    script = """printf '<%s>' {text} "{text}" '{text}' {args}"""
    printed = subprocess.check_output(launch({"text": text}, command=["sh", "-ec", script]).argv, text=True)
    assert printed == f"<{text}>" * 3 + f"<--lr=1e-05><--use_bn=False><--text={text}>"


def test_params_in_the_environment_and_in_json():
    given = launch(args="env", env={"RATE": "{lr}", "N": 2}, command="train {params.json} {params.file}")
    assert {"lr": "1e-05", "use_bn": "False", "RATE": "1e-05", "N": "2"}.items() <= given.env.items()
    given.prepare()
    assert json.loads(given.argv[1]) == json.loads(Path(given.argv[2]).read_text()) == PARAMS


def test_a_coordinator_cannot_set_a_variable_that_the_file_does_not_name():
    with pytest.raises(Invalid, match="new parameter, LD_PRELOAD"):
        launch({"LD_PRELOAD": "x.so"}, args="env")


@pytest.mark.parametrize("text", AWKWARD)
@pytest.mark.parametrize(
    ("name", "template", "read"),
    [
        ("c.yaml", '%YAML 1.1\n---\nlr: {lr}\nbn: {use_bn}\na: {text}\nb: "x{text}"', YAML(typ="safe", pure=True).load),
        ("c.json", '{"lr": {lr}, "bn": {use_bn}, "b": "x{text}", "a": {text}}', json.loads),
        ("c.toml", 'lr = {lr}\nbn = {use_bn}\na = {text} # note\nb = "x{text}"', tomllib.loads),
    ],
)
def test_a_template_keeps_types_and_text(name, template, read, text):
    Path(name).write_text(template)
    given = launch({"text": text}, template=name, command="train {config}")
    assert read(given.files[Path(given.argv[1])]) == {"lr": 1e-05, "bn": False, "a": text, "b": f"x{text}"}


@pytest.mark.parametrize(
    ("run", "message"),
    [
        ({"command": "train {decay}"}, "no value when decay is inactive"),
        ({"command": "train {use_nb}"}, "did you mean {use_bn}"),
        ({"command": "train --rate={rate}"}, "not a parameter"),
        ({"command": "train {config}"}, "need each other"),
        ({"command": "train | tee log"}, "without a shell"),
        ({"command": "train {args}; test"}, "`;` needs a script"),
        ({"command": "train 2>/dev/null"}, "`2>/dev/null` needs a script"),
        ({"command": "source activate\ntrain"}, "`source` needs a script"),
        ({"command": "CUDA_VISIBLE_DEVICES=0 train"}, "set CUDA_VISIBLE_DEVICES for graspd"),
        ({"command": "EPOCHS=3 train"}, "set EPOCHS under `run.env`"),
        ({"command": "train 'a"}, "No closing quotation"),
        ({"command": None}, "nothing to run"),
        ({"command": None, "function": "train"}, "module:function"),
        ({"function": "a:b"}, "not both"),
        ({"template": "missing.yaml"}, "No such file"),
        ({"result": "out.json"}, "each other's file"),
        ({"regex": "loss"}, "needs a group"),
        ({"cwd": "missing"}, "not a directory"),
    ],
)
def test_what_would_break_every_trial_is_refused(run, message):
    with pytest.raises(Invalid, match=message):
        recipe(**run)


def test_parameters_that_never_reach_the_program_are_known():
    assert recipe(command="train {lr} {text}").warnings == ["The command is never given use_bn, decay"]


def test_a_variable_that_no_shell_fills_in_is_pointed_out():
    (warning,) = recipe(command="train --data=$SCRATCH/x").warnings
    assert "$SCRATCH" in warning
    assert recipe(command="sh -c 'train --data=$SCRATCH/x {args}'").warnings == []


def test_a_gpu_that_every_slot_would_get_is_pointed_out():
    (warning,) = recipe(env={"CUDA_VISIBLE_DEVICES": 0}).warnings
    assert "the same GPUs" in warning


def test_a_tilde_is_the_home_folder_in_the_command_but_not_in_a_value():
    assert launch({"text": "~/b"}, command="train ~/a {text}").argv[1:] == [str(Path.home() / "a"), "~/b"]
    assert recipe(cwd="~").cwd == Path.home().resolve()


@pytest.mark.parametrize(
    ("flag", "options", "run", "setting"),
    [
        ("--use-bn", {}, {}, "dashes: true"),
        ("--use_bn", {"action": "store_true"}, {}, "booleans: switch"),
        ("--use-bn", {"action": "store_true"}, {"dashes": True}, "booleans: switch"),
        ("--hydra-help", {}, {}, "args: hydra"),
        ("--use_bn", {"type": int}, {}, None),
        ("--other", {}, {}, None),
    ],
)
def test_a_refusal_by_argparse_leads_to_the_setting_that_mends_it(capsys, flag, options, run, setting):
    parser, params = argparse.ArgumentParser(), {"use_bn": False}
    parser.add_argument(flag, **options)
    with pytest.raises(SystemExit):
        parser.parse_args(spelling.arguments(params, RunSpec(**run)))
    output = capsys.readouterr().err
    assert spelling.likely_setting(params, RunSpec(**run), output.splitlines()[-1], output) == setting


def test_the_fingerprint_follows_the_meaning():
    plain = RunSpec(command="python train.py").fingerprint
    assert RunSpec(command=["python", "train.py", "{args}"], timeout=5, metrics=["acc"]).fingerprint == plain
    for change in ({"command": "python other.py"}, {"score": "best"}, {"env": {"EPOCHS": "3"}}):
        assert RunSpec(**{"command": "python train.py", **change}).fingerprint != plain


@pytest.mark.parametrize(
    ("run", "warned"),
    [({}, True), ({"command": "train --seed={trial.seed}"}, False), ({"env": {"S": "{trial.seed}"}}, False)],
)
def test_confirm_wants_the_command_to_take_a_seed(run, warned):
    study = read_spec(spec(confirm={}, max_trials=50))
    warnings = Recipe(validate(RunSpec, {"command": "train", **run}), study, Path.cwd()).warnings
    assert any("{trial.seed}" in warning for warning in warnings) == warned
