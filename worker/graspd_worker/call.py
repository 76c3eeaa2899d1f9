"""Calls an objective once, with no coordinator: python -m graspd_worker.call MODULE:NAME PARAMS_JSON [SEED]"""

import json
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

from graspd.objective import invoke
from graspd_worker.function_host import load


def call(target: str, params: str, seed: str = "0") -> None:
    function = load(target)
    with tempfile.TemporaryDirectory() as directory:
        trial = SimpleNamespace(number=0, seed=int(seed), dir=Path(directory), report=lambda *_, **__: None)
        print(invoke(function, json.loads(params), trial))


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    call(*sys.argv[1:])
