import json
from pathlib import Path

import pytest

from graspd import Invalid
from graspd.rules import Rule
from graspd.studyfile import load_study
from tests.support import graspd, spec

TEXT = {
    "s.yaml": "name: s\nstop: {after: 1h30m}\nspace:\n  lr: {type: float, low: 1e-5, high: 1, log: true}\n",
    "s.json": '{"name": "s", "stop": {"after": 5400},\n'
    '"space": {"lr": {"type": "float", "low": 1e-5, "high": 1, "log": true}}}',
    "s.toml": 'name = "s"\nstop.after = "90m"\n[space.lr]\ntype = "Float"\nlow = 1e-5\nhigh = 1\nlog = true\n',
}


def load(text, name="s.yaml"):
    Path(name).write_text(text, encoding="utf-8")
    return load_study(name).spec


def test_the_three_formats_give_one_study():
    specs = [load(text, name) for name, text in TEXT.items()]
    assert specs[0].model_dump() == specs[1].model_dump() == specs[2].model_dump()
    assert (specs[0].space["lr"].low, specs[0].space["lr"].size, specs[0].stop.after) == (1e-5, None, 5400)


def test_words_that_older_yaml_took_for_booleans_stay_text():
    assert load("name: s\nspace: {c: {type: choice, values: [no, on]}}").space["c"].values == ["no", "on"]


def test_a_tree_may_be_deep_and_in_any_order():
    space = {f"p{i}": {"type": "int", "low": 0, "high": 1, "when": {f"p{i + 1}": 1}, "default": 1} for i in range(300)}
    loaded = load(json.dumps(spec(space=space | {"p300": {"type": "choice", "values": [True, 1]}})), "s.json")
    assert len(loaded.point({"p300": 1})) == 301
    assert loaded.point({"p300": True}) == {"p300": True}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("  y: {type: float, low: 0, hihg: 1}", "4: space.y.hihg: unknown key; did you mean high?"),
        ("max_trails: 5", "4: max_trails: unknown key; did you mean max_trials?"),
        ("  y: {type: float, low: 0}", "4: space.y.high: this key is required"),
        ("  y: {type: real}", "4: space.y: type must be float, int, normal, ordinal or choice, not 'real'"),
        ("  y: [1, 2]", "4: space.y: expected keys and values, as in {type: float"),
        ("  y: {type: int, min: 0}", "4: space.y.min: unknown key; the keys here are when, default, low, high,"),
        ("  y: {type:int, low:0}", "a space after each colon"),
        ("  y: {type: float, low: 0,5, high: 1}", "decimal point"),
        ("  y: {type: normal, log: yes}", "4: space.y.log: write true or false"),
        ("\ty: {type: normal}", "4: indent with spaces"),
        ("  y:\N{NO-BREAK SPACE}{type: int, low: 0}", "4: it has a no-break space"),
        ("objective: {direction: maximize}", "4: objective.direction: unknown key; the keys here are metric, goal"),
        ("timeout: 1h", "4: timeout: unknown key; it belongs under run"),
        ("stop: 1h", "4: stop: expected keys and values (after, target, patience), got '1h'"),
        ("run:\n  command: {python} train.py", "5: text that starts with a placeholder must be in quotes"),
        ("  y: {type: float, low: 2, high: 1}", "4: space.y: low (2.0) is above high (1.0)"),
        ("  y: {type: int, low: 0, high: 9, log: true}", "4: space.y: a log scale needs low above 0"),
        ("  y: {type: int, low: 0.5, high: 9}", "4: space.y.low: input should be a valid integer"),
        ("  y: {type: float, low: true, high: .inf}", "4: space.y.low: input should be a valid number"),
        ("  y: {type: int, low: 2, high: 11, step: 4, default: 11}", "4: space.y: default: 11 is not 2 plus"),
        ("  y: {type: choice, values: [a, a]}", '4: space.y: values lists "a" twice'),
        ("  y: {type: choice, values: [2020-01-01]}", "4: space.y.values.0: a value must be"),
        ("  y: {type: choice, values: [a], weights: [1, 2]}", "4: space.y: 1 values need as many weights"),
        ("  y: {type: normal, std: 1e299, step: 1e-5}", "4: space.y: step (1e-05) is too fine"),
        ("  y: {type: normal, when: {z: 1}}", "space: y: `when` names z, which is not a parameter"),
        ("  y: {type: normal, when: {x: 7}}", "space: y: `when` on x: 7 is outside"),
        ("  y: {type: int, low: 0, high: 1, when: {y: 1}}", "cycle: y -> y"),
        ("  x: {type: normal}", '4: found duplicate key "x"'),
        ("  y: {type: normal", "expected ',' or '}'"),
        ("sampler: gpp", "4: sampler: input should be 'auto'"),
        ("sampler: {name: tpe, liar: mean}", "4: sampler: only gp has a liar"),
        ("stop: {after: soon}", "4: stop.after: a duration is"),
        ("require: [y > 1]", "require: 'y > 1' names y, which is not a parameter"),
        ("objective: val/Accuracy", "it would be minimised; write {metric: val/Accuracy, goal: maximize}"),
        ("objective: [loss, {metric: eval_f1}]", "it would be minimised"),
        ("early_stopping: {name: median, reduction: 2}", "only asha has a reduction"),
        ("early_stopping: true", "'asha' or 'median'"),
        ("constraints: 2*x <= 1", "2*x is a formula, not a metric; a rule on params goes under require"),
        ("constraints: val_loss - loss <= 1", "is a formula, not a metric; report it"),
        ("require: x % 2", "'x % 2' is a number; a rule compares it"),
        ("  max-depth: {type: int, low: 1, high: 9}\nrequire: max-depth > x", "write `max-depth`, in backticks"),
        ("  y: {type: choice, values: [adam, sgd]}\nrequire: y != 'Adam' or x < 1", "tests y for 'Adam', which is not"),
        ("  y: {type: choice, values: ['1', '2']}\nrequire: y in ['1', 2]", "tests y for 2, which is not"),
        ("require: ['__import__(x)']", "4: require.0: '__import__(x)' calls __import__"),
        ("objective: Maximise", "4: objective: 'Maximise' would be a metric to minimise; for a goal write {metric:"),
        ("objective: max accuracy", "'max accuracy' would be a metric to minimise"),
        ("objective: loss, size", "4: objective: 'loss, size' would be one metric; for several write [loss, size]"),
        ("constraints: x <= 1", "constraints: x is a parameter, so its bound goes under require"),
        ("constraints: [fast]", "4: constraints.0: 'fast' is not a metric"),
        ("constraints: [a > 2, a < 1]", "constraints: no value of a meets them all"),
        ("objective: [a, b]\nearly_stopping: asha", "early_stopping: it ranks trials by one objective"),
        ("confirm: {}\nmax_trials: 10", "max_trials must be 18 or more"),
    ],
)
def test_a_mistake_gets_one_line_with_the_file_the_key_and_the_cause(line, message):
    with pytest.raises(Invalid, match=r"^s\.yaml[^\n]*$") as caught:
        load(f"name: s\nspace:\n  x: {{type: int, low: 0, high: 1}}\n{line}")
    assert message in str(caught.value)


@pytest.mark.parametrize("objective", ["dice_loss", "neg_auc", "mape", "{metric: acc, goal: minimize}"])
def test_what_may_well_be_a_loss_is_minimised(objective):
    spec = load(f"name: s\nspace:\n  x: {{type: int, low: 0, high: 1}}\nobjective: {objective}")
    assert spec.objective[0].goal == "minimize"


def test_the_command_refuses_a_bad_file_and_stores_nothing():
    Path("s.yaml").write_text("name: s\nspace: {}\n")
    assert graspd("create", "s.yaml", ok=False).stderr.startswith("graspd: s.yaml:2: space: ")
    assert graspd("create", "missing.yaml", ok=False).stderr == "graspd: missing.yaml: No such file or directory\n"
    assert not Path("graspd.db").exists()


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("a * model.depth <= 12 and kind in ['x', 'y']", True),
        ("max(a, 9) % 3 != 0 or kind == null", False),
        ("inactive > 99", True),
        ("a / 0 > 1", False),
        ("9 ** 9 ** 9 ** 9 > a", False),
        ("kind * 999999999999 != ''", False),
    ],
)
def test_rules_are_evaluated_at_bounded_cost(text, holds):
    assert Rule(text).holds({"a": 4, "model.depth": 3, "kind": "x"}) is holds


@pytest.mark.parametrize(
    "text",
    [
        "a + b == 0.3",
        "a + b <= 0.3 and not a + b > 0.3",
        "1 - 0.7 - b - a == 0",
        "0.6 % b == 0 and 0.6 // b == 3",
        "-7 % 3 == 2 and -7 // 2 == -4",
        "a / 3 * 3 == a",
        "0.3 in [a + b] and max(a + b, 0.25) == 0.3 and sqrt(a + b + 0.7) == 1",
    ],
)
def test_rules_reckon_as_on_paper(text):
    assert Rule(text).holds({"a": 0.1, "b": 0.2})


def test_any_name_may_stand_in_backticks():
    rule = Rule("`lambda` < `batch-size` and kind != '`x`'")
    assert rule.names == {"lambda", "batch-size", "kind"}
    assert [rule.holds({"lambda": 1, "batch-size": 2, "kind": kind}) for kind in ("x", "`x`")] == [True, False]


@pytest.mark.parametrize(
    "text", ["[a for a in a]", "a[0]", "lambda: 1", "a.b()", "a << 99", "a +" * 150 + "a", "a = 1"]
)
def test_rules_allow_only_arithmetic(text):
    with pytest.raises(ValueError, match=r"rule|expression"):
        Rule(text)
