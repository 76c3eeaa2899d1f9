"""Finds and signals every process that a trial started, wherever it has gone."""

import ctypes
import os
import signal
import sys
import time
from collections.abc import Iterable
from contextlib import suppress

# Names the slot in the environment of all that it starts, for systems on which orphans cannot be adopted.
MARK = "GRASPD_SLOT"
_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> bool:
    """Become the parent of each descendant whose own parent exits. Only Linux can."""
    return sys.platform == "linux" and not ctypes.CDLL(None).prctl(
        _PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0))
    )


def descendants(pid: int) -> set[int]:
    import psutil  # most trials leave nothing behind, and their keeper never loads it

    with suppress(psutil.Error):
        return {child.pid for child in psutil.Process(pid).children(recursive=True)}
    return set()


def marked(mark: str) -> set[int]:
    import psutil

    found = set()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if psutil.Process(pid).environ().get(MARK) == mark:
                found.add(pid)
    return found


def signal_all(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def kill_marked(mark: str) -> None:
    while pids := marked(mark):
        signal_all(pids, signal.SIGKILL)
        time.sleep(0.02)


def signal_pipe() -> int:
    """A descriptor from which to read the number of each signal that has a Python handler."""
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    return reader


def signals_seen(reader: int) -> bytes:
    try:
        return os.read(reader, 65_536)
    except BlockingIOError:
        return b""
