"""The process in which a Python objective is loaded once and called for trial after trial.

It sends {loaded} or {error}. Then for each trial it gets {params, number, seed, dir, env, objectives}, may send
{step, metrics} and get {stop}, and sends one of {result}, {error, cause} and {stopped}.
"""

import faulthandler
import functools
import gc
import importlib
import importlib.util
import os
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import chdir, suppress
from pathlib import Path
from typing import Any, SupportsFloat

from graspd.objective import Stopped, check_signature, invoke, read_result
from graspd_worker import family
from graspd_worker.channel import Channel, Message

_OWN_FRAMES = ("importlib", "_frozen_importlib", "__main__", "graspd.objective")


class Trial:
    """The second argument of an objective that takes one."""

    def __init__(self, channel: Channel, request: Message) -> None:
        self.number: int = request["number"]
        self.seed: int = request["seed"]
        self.dir = Path(request["dir"])
        self._channel = channel
        self._lock = threading.Lock()

    def report(self, step: int, **metrics: SupportsFloat) -> None:
        """Send the metrics of one step, such as an epoch. If the trial is to stop, this does not return."""
        if not 0 <= step <= 2**53:
            raise ValueError(f"a step is 0 or more, not {step}")
        with self._lock:
            self._channel.send({"step": int(step), "metrics": {name: float(each) for name, each in metrics.items()}})
            verdict = self._channel.receive()
        if verdict is None or verdict["stop"]:
            raise Stopped


def load(target: str) -> Callable[..., Any]:
    source, _, name = target.rpartition(":")
    sys.path.insert(0, os.getcwd())
    sys.argv[:] = [source]  # for a script that parses its arguments as it is imported
    module = _import_file(Path(source).absolute()) if source.endswith(".py") else importlib.import_module(source)
    function: Any = functools.reduce(getattr, name.split("."), module)
    if not callable(function):
        raise TypeError(f"{name} is not a function")
    check_signature(function)
    return function  # type: ignore[no-any-return]


def _import_file(path: Path) -> Any:
    """Under the name that `import` would give it, so that relative imports and pickling work."""
    root, parts = path.parent, [path.stem]
    while (root / "__init__.py").exists():
        root, parts = root.parent, [root.name, *parts]
    sys.path.insert(0, str(root))
    spec = importlib.util.spec_from_file_location(".".join(parts), path)
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(spec.name, module)
    spec.loader.exec_module(module)
    return module


def _call(function: Callable[..., Any], request: Message, trial: Trial) -> Message:
    params = request["params"]
    try:
        with chdir("."):  # a function that moves to its trial's folder must not leave the next trial there
            result = invoke(function, params, trial)
    except Stopped:
        return {"stopped": True}
    except BaseException as error:
        return {"error": _explain(error), "cause": "error"}
    try:
        return {"result": None if result is None else read_result(result, lambda: request["objectives"])}
    except TypeError as error:
        return {"error": str(error), "cause": "no_metric"}


def _explain(error: BaseException) -> str:
    """Logs the user's part of the traceback, and returns its last line."""
    trace = error.__traceback__
    while trace and trace.tb_frame.f_globals["__name__"].startswith(_OWN_FRAMES):
        trace = trace.tb_next
    traceback.print_exception(type(error), error, trace)
    return f"{type(error).__name__}: {error}".strip(": ").partition("\n")[0]


def _has_children() -> bool:
    """Far cheaper than listing them. True where it cannot tell."""
    if sys.platform == "linux":
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return False
    return True


def _has_gpu_fault() -> bool:
    """After a device-side assert, even one that the function caught, every CUDA call in this process fails."""
    try:
        if (cuda := sys.modules.get("torch.cuda")) and cuda.is_initialized():
            cuda.synchronize()
    except RuntimeError as error:
        print(f"graspd: the GPU is left with an error, so this process is replaced: {error}", file=sys.stderr)
        return True
    return False


def _free_memory() -> float:
    """A model in a cycle, as with its trainer, would hold its memory through the next trials.

    Returns when it is next due, so that it takes at most a twentieth of the time of very short trials.
    """
    started = time.monotonic()
    gc.collect()
    if cuda := sys.modules.get("torch.cuda"):
        cuda.empty_cache()  # for other slots on this GPU
    return started + 20 * (time.monotonic() - started)


def serve(channel: Channel, target: str) -> None:
    def answer(message: Message) -> None:
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        channel.send(message | {"pid": os.getpid(), "children": _has_children()})

    try:
        function = load(target)
    except BaseException as error:
        return answer({"error": _explain(error)})
    signals = family.signal_pipe()
    gc.freeze()  # so that a collection need not walk every imported module
    answer({"loaded": True})
    due = 0.0
    while request := channel.receive():
        os.environ.update(request["env"])
        outcome = _call(function, request, Trial(channel, request))
        if signal.SIGTERM in family.signals_seen(signals):
            outcome = {"error": "it was cut short by SIGTERM", "cause": "signal"}
        gpu_fault = _has_gpu_fault()
        answer(outcome | {"gpu_fault": gpu_fault})
        if not ("error" in outcome or gpu_fault) and time.monotonic() >= due:  # or this process is replaced
            due = _free_memory()


if __name__ == "__main__":
    worker = Channel(socket.socket(fileno=os.dup(0)))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    faulthandler.enable()
    family.adopt_orphans()
    serve(worker, sys.argv[1])
