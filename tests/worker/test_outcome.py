"""The cause of a failure, read from a program's last output."""

import pytest

from graspd_worker.outcome import crash, oom_kills, result


@pytest.mark.parametrize(
    ("said", "status", "cause", "error"),
    [
        ("[rank1]: torch.OutOfMemoryError: CUDA out of memory", "1", "out_of_memory", "CUDA out of memory"),
        ("[rank1]: ValueError: bad heads", "1", "exit_code", "ValueError: bad heads"),
        ("epoch 1", "-11 (SIGSEGV)", "exit_code", "-11 (SIGSEGV)"),
    ],
)
def test_under_torchrun_the_cause_is_that_of_the_rank_that_died(said, status, cause, error):
    output = [
        said,
        "[rank0]: RuntimeError: Connection closed by peer",
        *["  a frame of the launcher"] * 40,
        "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ",
        "  exitcode  : -15 (SIGTERM)",
        f"  exitcode  : {status}",
        "=======",
    ]
    ended = crash(1, "\n".join(output), oom_kills())
    assert ended.cause == cause
    assert ended.error.endswith(error)


@pytest.mark.parametrize(
    ("output", "ending"),
    [
        ("Epoch 1: Train Loss: 0.1 | Val Loss: 0.8\nDone", "`Done`. Did you mean one of `Val Loss`, `Train Loss`?"),
        ("[9]\tvalid_0's l2: 0.5\nDone", "Did you mean `valid_0's l2`?"),
        ("{'eval_loss': 0.5}", "Did you mean `eval_loss`?"),
        ("12:30:01 started", "its last line was `12:30:01 started`"),
    ],
)
def test_a_missing_metric_comes_with_the_names_that_were_printed(output, ending):
    assert result({}, ["val_loss"], output, returned=False).error.endswith(ending)
