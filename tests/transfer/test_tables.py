"""CSV and JSON Lines, in and out."""

import csv
import io
import json
from pathlib import Path

import pandas
import pytest

from graspd import Invalid, SpecConflict, limits
from graspd.errors import TooLarge
from graspd.spec import StudySpec
from graspd.transfer.columns import Columns
from graspd.transfer.results import read_results
from graspd.transfer.tables import read_csv, read_json_lines
from tests.support import graspd, spec

SPACE = {
    "lr": {"type": "float", "low": 0, "high": 2},
    "units": {"type": "int", "low": 1, "high": 5000},
    "opt": {"type": "choice", "values": ["sgd", "adam"]},
    "decay": {"type": "ordinal", "values": [0.5, 0.9], "when": {"opt": "sgd"}},
}
STUDY = spec(space=SPACE, objective="loss")
CLEAN = "lr,units,opt,decay,loss\n0.25,1024,sgd,0.9,1.125\n1.5,3,adam,,-0.002\n"
EXPECTED = [
    ({"lr": 0.25, "units": 1024, "opt": "sgd", "decay": 0.9}, {"loss": 1.125}),
    ({"lr": 1.5, "units": 3, "opt": "adam"}, {"loss": -0.002}),
]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def read(content, study=STUDY, *, mark=None, renames=None, json_lines=False):
    path, parsed = Path("r"), StudySpec.model_validate(study)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    columns = Columns(parsed, renames or {})
    return read_results(read_json_lines(path, columns) if json_lines else read_csv(path, columns, mark), parsed)


def outcomes(results):
    return [(entry["params"], entry.get("metrics")) for entry in map(json.loads, results.entries)]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        SEMICOLONS,
        "sep=;\n" + SEMICOLONS.replace("1024", "1.024"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.upper(),
        'Sweep of "lr", March\n\n' + CLEAN.replace("\n", "\n,,,,\n\n"),
        CLEAN.replace(",", " ,\N{NO-BREAK SPACE} "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("1024", '"1,024"').replace("-0.002", "\N{MINUS SIGN}2.00E-03").replace(",3,", ",3.0,"),
        CLEAN.replace("1.125\n", "1.125\nlr,units,opt,decay,loss\n"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(content):
    assert json.dumps(outcomes(read(content)), sort_keys=True) == json.dumps(EXPECTED, sort_keys=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("1.5", "7"), r"r:3: lr: 7.0 is outside"),
        (CLEAN.replace(",3,", ",3.5,"), r"r:3: units: 3.5 is not"),
        (CLEAN.replace("adam", "lion"), r'r:3: opt: "lion" is not one of'),
        (CLEAN.replace("adam,", "adam,0.5"), r"r:3: decay: its `when` makes it inactive"),
        (CLEAN.replace("0.9", ""), r"r:2: decay: it is empty"),
        (CLEAN.replace("1.125", ""), r"r:2: loss: it is empty"),
        (CLEAN.replace("1.125", "12%"), r"r:2: loss: '12%' is not a number"),
        (CLEAN.replace("1.125", "1,125"), r"r:2: the row has 6 cells"),
        (CLEAN.replace("1.125", '"1,125"'), r"r:2: loss: 1,125 may be a fraction or in thousands"),
        (CLEAN.removesuffix(",,-0.002\n"), r"r:3: the row has 3 cells"),
        (CLEAN.replace("sgd", '"sgd'), r"r:2: check the quotes"),
        (SEMICOLONS.replace("1,5", "1.5"), r"r:3: lr: '1.5' is not a number; this file's decimal mark is ','"),
        (CLEAN.replace("loss", "score"), r"r:2: loss: it is missing; .* --column OTHER=loss"),
        (CLEAN.replace("decay", "LR").replace("lr", "Lr"), r"r:1: columns 1 and 4 are both lr"),
        ("params_lr,params_seed,loss\n1,2,3\n", r"r:1: seed is not a parameter"),
        ("lr,units,opt,loss,state\n1,2,adam,3,maybe\n", r"r:2: state: 'maybe'"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("", "no header row"),
    ],
)
def test_a_bad_row_is_named_by_line_and_cause(content, message):
    with pytest.raises(Invalid, match=message):
        read(content)


def test_a_number_with_two_readings_needs_the_decimal_mark():
    content = "lr;units;opt;loss\n1;2;adam;1.234\n"
    with pytest.raises(Invalid, match="--decimal"):
        read(content)
    assert [outcomes(read(content, mark=mark))[0][1]["loss"] for mark in ".,"] == [1.234, 1234]


def test_a_default_stands_in_for_an_absent_column_but_not_a_misspelt_one():
    study = spec(space={"x": SPACE["lr"], "dropout": {**SPACE["lr"], "default": 0.1}})
    results = read("x,value,notes\n1,2,fine\n", study)
    assert outcomes(results) == [({"x": 1, "dropout": 0.1}, {"value": 2})]
    assert list(results.notes) == ["columns not read: notes", "where dropout is missing it was given its default"]
    with pytest.raises(Invalid, match="--column 'drop_out=dropout'"):
        read("x,drop_out,value\n1,0.5,2\n", study)
    renamed = read("x,drop_out,Score\n1,0.5,2\n", study, renames={"drop_out": "dropout", "score": "value"})
    assert outcomes(renamed) == [({"x": 1, "dropout": 0.5}, {"value": 2})]


def test_another_studys_value_is_not_taken_for_this_ones_objective():
    with pytest.raises(Invalid, match="loss: it is missing"):
        read("value,params_x,metrics_accuracy\n0.9,0.5,0.9\n", spec(objective="loss"))


def test_json_lines_may_be_flat_or_nested():
    flat, nested = EXPECTED[0][0] | EXPECTED[0][1], {"params": EXPECTED[1][0], "value": -0.002}
    assert outcomes(read(f"\ufeff{json.dumps(flat)}\r\n\r\n{json.dumps(nested)}", json_lines=True)) == EXPECTED


@pytest.mark.parametrize(
    "line",
    [
        "{",
        "[1]",
        '{"x": 0.1, "x": 0.2, "value": 1}',
        '{"x": true, "value": 1}',
        '{"x": NaN, "value": 1}',
        '{"x": 0.5, "value": [1]}',
        f'{{"x": 0.5, "value": {10**400}}}',
        "[" * 100_000,
        '{"x": 0.5, "error": "\\ud800"}',
    ],
    ids=lambda line: line[:30],
)
def test_a_bad_json_line_is_named(line):
    with pytest.raises(Invalid, match=r"^r:2: "):
        read('{"x": 0.5, "value": 1}\n' + line, spec(), json_lines=True)


def test_an_import_past_the_limit_says_where_to_split(monkeypatch):
    monkeypatch.setattr(limits, "BULK_BYTES", 250)
    with pytest.raises(TooLarge, match=r"r:3: .* split it here"):
        read(CLEAN)


@pytest.mark.both_databases
def test_an_import_is_all_or_nothing(client, cli):
    Path("s.json").write_text(json.dumps(spec()))
    # Only the coordinator objects to the second row, for its metric's name.
    Path("r.jsonl").write_text('{"x": 0.1, "value": 1}\n\n{"x": 0.2, "metrics": {"value": 1, "a\\u0000": 2}}\n')
    with pytest.raises(Invalid, match=r"^r\.jsonl:3: "):
        cli("import", "r.jsonl", "s.json")
    assert client.studies() == []
    study = client.create_study(spec())
    with pytest.raises(Invalid, match=r"^r\.jsonl:3: "):
        cli("import", "r.jsonl")
    assert list(study.trials()) == []


def test_repeated_points_are_kept_and_a_second_import_adds_nothing(client, cli):
    study = client.create_study(spec(max_trials=5))
    Path("r.csv").write_text("x,value\n0.5,3\n0.5,1\n0.5,1\n0.7,nan\n")
    assert "Would import 4" in cli("import", "r.csv", "--dry-run").stderr
    assert "Imported 4 trials" in cli("import", "r.csv").stderr
    assert "Imported 0 trials into s; left out 4 (already" in cli("import", "r.csv").stderr
    assert [trial.value for trial in study.trials()] == [3, 1, 1, None]
    assert study.info().spent == 0


def test_a_study_file_that_differs_from_the_study_is_refused(client, cli):
    client.create_study(spec())
    Path("s.json").write_text(json.dumps(spec(objective={"goal": "maximize"})))
    Path("r.csv").write_text("x,value\n0.5,3\n")
    with pytest.raises(SpecConflict):
        cli("import", "r.csv", "s.json")


AWKWARD = [
    1,
    True,
    "1",
    None,
    "null",
    0,
    False,
    2.5,
    "2.5",
    "",
    " a",
    "a",
    "A",
    "=1+1",
    "'=1+1",
    "-x",
    -3,
    'q"\n,',
    '"',
]


@pytest.fixture
def awkward(client):
    space = {"c": {"type": "choice", "values": AWKWARD}, "seed": {"type": "int", "low": 0, "high": 9, "when": {"c": 1}}}
    study = client.create_study(spec(space=space, objective="error"))
    params = [{"c": value} | ({"seed": 3} if index == 0 else {}) for index, value in enumerate(AWKWARD)]
    study.add({"params": each, "metrics": {"error": -index / 7, "=m": 1e-300}} for index, each in enumerate(params))
    study.add([{"params": params[1], "error": "@SUM(A1)\nline two", "repeat": True}])
    study.add([{"params": params[2], "value": 4, "stopped": True, "repeat": True}])
    return study


@pytest.mark.parametrize("file", ["out.csv", "out.jsonl"])
def test_an_export_imports_with_every_value_and_type(client, cli, awkward, file):
    def results(study):
        return json.dumps([[t.params, t.state, t.metrics, t.error] for t in study.trials()], sort_keys=True)

    copy = client.create_study(awkward.info().spec.model_copy(update={"name": "copy"}))
    cli("export", "s", "-o", file)
    assert cli("import", file, "copy").stderr == f"Imported {len(AWKWARD) + 2} trials into copy\n"
    assert results(copy) == results(awkward)


def test_no_exported_text_starts_like_a_formula(cli, awkward):
    cells = {cell for row in csv.reader(io.StringIO(cli("export").stdout)) for cell in row}
    assert {"'=1+1", "'-x", "'@SUM(A1)\nline two", "-3"} <= cells
    for cell in cells:
        if cell.lstrip().startswith(("=", "+", "-", "@")):
            float(cell)


def test_trials_with_no_result_to_learn_from_are_left_out(client, cli):
    study = client.create_study(spec())
    study.ask(count=4)
    study.tell(0, 1)
    study.exclude(study.tell(1, 0).number)
    study.cancel(2)
    cli("export", "-o", "out.csv")
    client.create_study(spec(name="t"))
    said = cli("import", "out.csv", "t").stderr
    assert "Imported 1 trials into t; left out 1 (excluded); left out 1 (cancelled); left out 1 (unfinished)" in said


def test_the_dataframe_keeps_types_and_has_the_csvs_columns(cli, awkward):
    frame = awkward.dataframe()
    assert list(frame.columns) == list(pandas.read_csv(io.StringIO(cli("export").stdout)).columns)
    assert json.dumps(list(frame["params_c"][: len(AWKWARD)])) == json.dumps(AWKWARD)
    assert (str(frame["params_seed"].dtype), frame["params_seed"][0]) == ("Int64", 3)
    assert frame["value"].min() == awkward.best.value
    assert frame["created_at"][0].timestamp() == pytest.approx(awkward.trial(0).created_at, abs=1e-3)


def test_an_empty_study_exports_its_header(client, cli):
    study = client.create_study(spec())
    assert cli("export").stdout.startswith("number,state,value,params_x,metrics_value,")
    assert study.dataframe().empty


def test_a_failed_export_leaves_the_earlier_file(url):
    Path("out.csv").write_text("precious")
    assert "no study named nope" in graspd("export", "nope", "-o", "out.csv", ok=False).stderr
    assert {path.name: path.read_text() for path in Path().glob("out*")} == {"out.csv": "precious"}
