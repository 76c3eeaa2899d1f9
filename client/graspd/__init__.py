"""graspd finds the parameters that minimise an expensive function, on as many machines as you have."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from graspd.errors import Conflict, GraspdError, Invalid, NotFound, SpecConflict, Unauthorized, Unavailable

if TYPE_CHECKING:
    from graspd.client import Client
    from graspd.local import minimize, open
    from graspd.running import RunningTrial
    from graspd.study import Study
    from graspd.wire import Trial

__all__ = [
    "Client",
    "Conflict",
    "GraspdError",
    "Invalid",
    "NotFound",
    "RunningTrial",
    "SpecConflict",
    "Study",
    "Trial",
    "Unauthorized",
    "Unavailable",
    "minimize",
    "open",
]

# Loaded on first use, so that the command's help and a trial's child process start quickly.
_MODULES = {
    "Client": "client",
    "minimize": "local",
    "open": "local",
    "RunningTrial": "running",
    "Study": "study",
    "Trial": "wire",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'graspd' has no attribute {name!r}")
    return getattr(import_module(f"graspd.{_MODULES[name]}"), name)
