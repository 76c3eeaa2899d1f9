"""The `graspd` command. Its modules import the other packages only inside commands, so that it starts quickly."""

import gc

# Imports and listings make many objects and little garbage. Commands that run for long lower this again.
gc.set_threshold(300_000)
