"""The `graspd` command. Its modules import the other packages only inside commands, so that it starts quickly."""

import gc
import sys

# Imports and listings make many objects and little garbage. Commands that run for long lower this again.
gc.set_threshold(300_000)
# httpx would load its own optional command line, and Click, Rich and Pygments with it. None makes that import fail.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
