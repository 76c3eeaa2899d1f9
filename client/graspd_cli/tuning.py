"""The interpreter's settings for commands that run for long."""

import gc
import resource
import sys
from contextlib import suppress


def resume_collecting() -> None:
    """Call it once everything is loaded, which is then never searched for garbage."""
    gc.freeze()
    gc.set_threshold(20_000)


def prepare_to_coordinate() -> None:
    resume_collecting()
    # A sampler's thread must give way to a heartbeat sooner than after the default 5 ms.
    sys.setswitchinterval(0.0005)
    # Each waiting worker holds a socket, and the usual limit is 1,024.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 2**20), most))
