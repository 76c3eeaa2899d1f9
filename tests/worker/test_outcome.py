"""The cause of a crash, read from a program's last output."""

import pytest

from graspd_worker.outcome import crash, oom_kills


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
