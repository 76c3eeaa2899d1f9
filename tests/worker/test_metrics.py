import math
import tracemalloc

import pytest

from graspd.client import read_spec
from graspd.errors import Invalid
from graspd.runspec import RunSpec
from graspd_worker.metrics import Scorer, Syntax
from graspd_worker.transcript import Transcript
from tests.support import spec


@pytest.fixture
def parse(tmp_path):
    """The result and the steps of output that comes in these pieces, each text on stdout or (stdout, stderr)."""

    def parse(*pieces, run=None, **settings):
        steps = []
        syntax = Syntax(read_spec(spec(**{"objective": "val_loss", **settings})), RunSpec(**run or {}))
        scorer = Scorer(syntax, lambda step, metrics: steps.append((step, metrics.get("val_loss"))))
        transcript = Transcript(tmp_path / "log", "test", scorer.read)
        for piece in pieces:
            transcript.write(*(piece if isinstance(piece, tuple) else (piece.encode(), b"")))
        transcript.close()
        return scorer.result(), steps

    return parse


@pytest.mark.parametrize(
    "line",
    [
        "val_loss=0.31",
        "val_loss: 0.31",
        "val_loss = 3.1E-1.",
        "val_loss = 0.31D+00",
        "val_loss: 0.31ms",
        "val_loss: 0.31MB",
        "val_loss: tensor([0.3100])",
        "val_loss: tf.Tensor(0.31, shape=(), dtype=float32)",
        "5/5 - 0s - loss: 9.0 - val_loss: 0.3100 - lr: 0.1",
        '{"val_loss": 0.31, "train": {"val_loss": 9}}',
        '{"level": "info", "message": "val_loss=0.31"}',
        "{'val_loss': np.float64(0.31), 'epoch': 1.0}",
        "val_loss: tensor(0.3100, device='cuda:0')",
        "\x1b[1mval_loss\x1b[0m=\x1b[32m0.31\x1b[0m",
        "[best_val_loss=0, val_loss=.31, train/val_loss=9, val_loss_ema=8]",
        "{'val_loss': '0.31', 'epoch': '1'}",
        "│         val_loss          │    0.31    │",
        "|    val_loss     | 0.31 |",
        "        val_loss            0.31",
    ],
)
def test_a_metric_is_found(parse, line):
    assert parse(line)[0] == {"val_loss": 0.31}


@pytest.mark.parametrize(
    "line",
    [
        "--val_loss=1",
        "val_loss: information",
        "val_loss=0,31",
        "val_loss=0:01:23",
        "val_loss=1_000",
        "val_loss=1.234.567",
        "val_loss: tensor([0.9, 0.5])",
        "val_loss 3",
        "0.31",
        "| val_loss | 0.31 | 0.4 |",
        "val_loss    3 epochs",
    ],
)
def test_what_only_resembles_a_metric_is_not(parse, line):
    assert parse(line) == ({}, [])


@pytest.mark.parametrize("score", ["last", "best"])
@pytest.mark.parametrize(
    "output",
    [
        "Train loss: 0.1 | Val loss: 0.31 | Test loss: 0.2\n",
        "train loss=0.2\nvalidation loss=0.4\ntrain loss=0.1\nvalidation loss=0.31\ntest loss=0.2\n",
        "[25]\tvalid_0's loss: 0.31\ttraining's loss: 0.1\n",
        "Test loss: 0.31, training loss: 0.1\n",
        "val loss: 0.4\nfinal loss: 0.31\n",
        "val loss: 0.4\npretrain loss: 0.31\n",
    ],
)
def test_a_name_that_is_printed_for_several_splits_means_the_validation_one(parse, output, score):
    assert parse(output, objective="loss", run={"score": score})[0] == {"loss": 0.31}


@pytest.mark.parametrize(("size", "value"), [("850K", 850e3), ("1.2M", 1.2e6), ("1.3B", 1.3e9), ("2k", 2e3)])
@pytest.mark.parametrize("line", ["val_loss: %s, more", '{"val_loss": "%s"}', "| val_loss | %s |"])
def test_a_shortened_size_is_read_in_full(parse, line, size, value):
    assert parse(line % size)[0] == {"val_loss": value}


def test_a_word_before_a_name_that_says_its_split_is_no_label(parse):
    assert parse("eval val_loss=0.4\nafter training val_loss=0.31\n")[0] == {"val_loss": 0.31}


def test_a_split_can_be_named(parse):
    found, _ = parse("train loss: 0.1, val loss: 0.31", objective="train loss", run={"metrics": ["loss"]})
    assert found == {"train loss": 0.1, "loss": 0.31}


def test_a_last_value_that_is_not_finite_is_the_result(parse):
    assert math.isnan(parse("val_loss=1\nval_loss=NaN\n")[0]["val_loss"])


def test_lines_are_joined_across_pieces_but_not_across_streams(parse):
    assert parse("val_lo", (b"", b"45it"), "ss=-4.2", (b"", b"7"), "e-07\n")[0] == {"val_loss": -4.2e-07}


def test_of_two_streams_read_at_once_stdout_has_the_result_and_stderr_ends_the_log(parse, tmp_path):
    assert parse((b"val_loss=0.31\n", b"val_loss=9\n"))[0] == {"val_loss": 0.31}
    assert (tmp_path / "log").read_text().endswith("val_loss=0.31\nval_loss=9\n")


def test_an_endless_line_takes_bounded_memory_and_keeps_its_metric(parse):
    piece = "best_val_loss=0 " * 4000
    tracemalloc.start()
    result, _ = parse(*[piece] * 100, "val_loss: 0.5 ", *[piece] * 100, *["#" * 64_000] * 100)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result == {"val_loss": 0.5}
    assert peak < 4e6


@pytest.mark.parametrize(
    ("output", "steps"),
    [
        ("epochs=9\nval_loss=3\nval_loss=3\nval_loss=1\n", [(1, 3), (2, 3), (3, 1)]),
        ("epoch 4 val_loss=3\nEpoch [5/9] step 700 val_loss=2\nfinal val_loss=2\n", [(4, 3), (5, 2)]),
        ("Epoch 7/9\n5/5 val_loss: 3\nEpoch 8/9\n5/5 val_loss: 2\n", [(7, 3), (8, 2)]),
        ('{"step": 100, "val_loss": 3}\n{"step": 200, "val_loss": 2}\n', [(100, 3), (200, 2)]),
        ("\r0% val_loss=3\r50% val_loss=3\r0% val_loss=2\r50% val_loss=2\r\r", [(1, 3), (2, 2)]),
        ("val_loss=3\r\nval_loss=3\r\n", [(1, 3), (2, 3)]),
        ('{"epoch": "4", "val_loss": 3}\n', [(4, 3)]),
        ("{'val_loss': '3', 'epoch': '0.07'}\n{'val_loss': '2', 'epoch': '1'}\n", [(7, 3), (100, 2)]),
        ("{'val_loss': 3, 'epoch': 0.55}\n{'val_loss': 2, 'epoch': 2.0}\n", [(55, 3), (200, 2)]),
        ("{'val_loss': 3, 'epoch': 2}\n", [(2, 3)]),
    ],
)
def test_steps(parse, output, steps):
    assert parse(output)[1] == steps


@pytest.mark.parametrize("bar", ["50%|##  |", "━━━━"])
@pytest.mark.parametrize("value", ["2.3", "inf"])
def test_a_bar_that_is_stuck_on_one_value_makes_a_step_each_epoch(parse, bar, value):
    frames = [f"\rEpoch {epoch} {bar} val_loss={value}\nValidation" for epoch in (1, 1, 2, 2, 3)]
    assert parse(*frames)[1] == [(epoch, float(value)) for epoch in (1, 2, 3)]


def test_frames_of_a_bar_do_not_count_as_epochs(parse):
    _, steps = parse("Epoch 1/2\n\r━ val_loss: 9\r━━ val_loss: 8\nEpoch 2/2\n\r━ val_loss: 7\r━━ val_loss: 6\n")
    assert dict(steps) == {1: 8, 2: 6}


def test_another_metric_on_a_bar_makes_no_step(parse):
    frames = [f"\rtraining loss={loss} val_loss=3\r" for loss in (9, 8, 7)]
    assert parse(*frames, run={"metrics": ["loss"]}) == ({"val_loss": 3, "loss": 7}, [(1, 3)])


def test_a_bar_does_not_round_a_value_that_is_printed_in_full(parse):
    output = "val_loss=0.01234\n━ val_loss: 0.012\nval_loss=0.00031\n━ val_loss: 0.012\n━ val_loss: 0.000\n"
    assert parse(output) == ({"val_loss": 0.00031}, [(1, 0.01234), (2, 0.00031)])
    assert parse("val_loss=2.3\n━ val_loss: 0.5\n")[0] == {"val_loss": 0.5}


@pytest.mark.parametrize(
    ("score", "goal", "result"),
    [("last", "minimize", (2, 30)), ("best", "minimize", (1, 20)), ("best", "maximize", (3, 10))],
)
def test_the_score_comes_with_the_other_metrics_of_its_step(parse, score, goal, result):
    output = "val_loss=3\nms=10\nval_loss=1\nms=20\nval_loss=nan\nms=0\nval_loss=2\nms=30\n"
    objective = {"metric": "val_loss", "goal": goal}
    found, _ = parse(output, run={"score": score}, objective=objective, constraints=["ms <= 25"])
    assert (found["val_loss"], found["ms"]) == result


def test_a_regex_finds_the_objective_its_step_and_more(parse):
    regex = r"round (?P<step>\d+): error is (\S+) with (?P<size>\d+) weights"
    found = parse("round 5: error is 0.25 with 9 weights\nval_loss=7\n", run={"regex": regex})
    assert found == ({"val_loss": 0.25, "size": 9}, [(5, 0.25)])


def test_a_regex_that_can_find_no_metric_is_refused(parse):
    with pytest.raises(Invalid, match="no group is named"):
        parse(run={"regex": r"(?P<los>\d+)"})
