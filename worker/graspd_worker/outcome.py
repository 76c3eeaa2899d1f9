"""How an attempt ended, and why."""

import math
import re
import signal
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from graspd_worker.metrics import Metrics, printed_names

Cause = Literal["error", "exit_code", "signal", "timeout", "out_of_memory", "no_metric"]

_OUT_OF_MEMORY = re.compile(
    r"out of memory|OutOfMemory|MemoryError|bad_alloc|RESOURCE_EXHAUSTED|ALLOC_FAILED|can(?:no|')t allocate memory",
    re.IGNORECASE,
)
_EXCEPTION = re.compile(r"(?:\[\w+\]: )?[\w.]*(?:Error|Exception)\b|.*\berror: ")
_LINES_SEARCHED = 30
# What torchrun, and the ranks that have lost a peer, say of another process's death.
_HEARSAY = re.compile(r"ChildFailedError|(?:closed|reset) by peer|Dist(?:Backend|Network)Error")


@dataclass
class Outcome:
    state: Literal["complete", "failed", "stopped", "released"]
    metrics: Metrics = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    cause: Cause = "error"
    error: str = ""
    log: str = ""
    seconds: float = 0
    certain: bool = False
    """Whether pre-emption is ruled out as the reason why it ended."""

    def is_failure(self, needed: list[str]) -> bool:
        """A result that is not finite is told as it is, and the coordinator fails the trial."""
        return self.state == "failed" or not all(math.isfinite(self.metrics.get(name, 0)) for name in needed)


def failure(cause: Cause, error: str) -> Outcome:
    if cause == "error" and _OUT_OF_MEMORY.search(error):
        cause = "out_of_memory"
    return Outcome("failed", cause=cause, error=error[:1000])


def oom_kills() -> int:
    """How many processes the kernel has killed for want of memory."""
    with suppress(OSError):
        if found := re.search(rb"\noom_kill (\d+)", Path("/proc/vmstat").read_bytes()):
            return int(found[1])
    return 0


def crash(status: int, tail: str, oom_kills_before: int) -> Outcome:
    # A shell exits with 128 plus the signal that killed its program.
    if status in (-signal.SIGKILL, 128 + signal.SIGKILL) and oom_kills() > oom_kills_before:
        return failure("out_of_memory", "the kernel killed it for want of memory")
    lines = _last_words(tail)
    raised = next(filter(_EXCEPTION.match, lines), None)
    # A program may recover from a lack of memory, and then die of something else.
    if line := next(filter(_OUT_OF_MEMORY.search, [raised] if raised else lines), None):
        return failure("out_of_memory", line)
    if status < 0:
        name = next((each.name for each in signal.Signals if each == -status), f"signal {-status}")
        return failure("signal", f"killed by {name}")
    return failure("exit_code", ": ".join([f"exit code {status}", *([raised] if raised else lines[:1])]))


def _last_words(tail: str) -> list[str]:
    """The lines that may say why a program died, latest first."""
    lines = [line.strip() for line in reversed(tail.splitlines()) if line.strip()]
    if not any("ChildFailedError" in line for line in lines):
        return lines[:_LINES_SEARCHED]
    # torchrun follows the cause with pages of its own. Where a signal was the cause, only its summary names it.
    status = [" ".join(line.split()) for line in lines if line.startswith("exitcode")]
    return status[:1] + [line for line in lines if not _HEARSAY.search(line)]


def result(metrics: Metrics, needed: list[str], tail: str, *, returned: bool) -> Outcome:
    """The outcome of a program that ended well, or of a function that `returned`."""
    missing = [name for name in needed if name not in metrics]
    if not missing:
        return Outcome("complete", metrics)
    if returned:
        return failure("no_metric", f"expected it to return {', '.join(missing)}; got {', '.join(metrics) or 'none'}")
    expected = " and ".join(f"`{name}=NUMBER`" for name in missing)
    last = tail.strip().rpartition("\n")[2][-200:]
    printed = f"its last line was `{last}`" if last else "it printed nothing"
    others = ", ".join(f"`{name}`" for name in printed_names(tail, like=missing[0]) if name not in needed)
    hint = f". Did you mean {'one of ' * (', ' in others)}{others}?" if others else ""
    return failure("no_metric", f"exit code 0 but no metric: expected {expected}, and {printed}{hint}")
