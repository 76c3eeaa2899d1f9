"""Runs attempts in one slot, from the start of the program to its outcome."""

import os
import select
import socket
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path

from graspd_worker import outcome, spelling
from graspd_worker.channel import Channel, Message
from graspd_worker.flags import Bell, Shutdown
from graspd_worker.metrics import Metrics, Scorer, Syntax, numbers_in, parse_json
from graspd_worker.outcome import Outcome
from graspd_worker.process import CannotStart, Launcher, python_module
from graspd_worker.recipe import Launch, Recipe
from graspd_worker.transcript import Transcript, clean
from graspd_worker.watch import Listener, Watch

_RESULT_BYTES = 2**24
# Pools that libraries keep for the life of a process, and that are no leftover of a trial.
_HELPERS = ("multiprocessing.resource_tracker", "multiprocessing.forkserver", "joblib.externals.loky", "compile_worker")
# Into a pipe, Rich wraps lines at 80 columns, which parts a name from its value.
_WIDE = {"COLUMNS": "200"}
# It also draws a progress bar, such as Lightning's, only at the end. Drawn live, each frame has to fit on one line.
_LIVE = {"COLUMNS": "1000", "TTY_COMPATIBLE": "1"}


class Runner:
    def __init__(self, environment: Mapping[str, str], shutdown: Shutdown) -> None:
        self.bell = Bell()
        self.loaded: Recipe | None = None
        """Whose function is loaded."""
        self._launcher = Launcher(environment, shutdown.grace)
        self._shutdown = shutdown
        self._host: Channel | None = None
        self._residents: set[int] = set()

    def run(self, recipe: Recipe, syntax: Syntax, launch: Launch, listener: Listener) -> Outcome:
        """By the time it returns, the attempt's processes are gone. Raises CannotStart."""
        if self.loaded is not recipe:
            self._unload()
        scorer = Scorer(syntax, listener.report)
        heading = f"attempt {launch.assignment.attempt}: {recipe.command_line(launch)}"
        try:
            launch.prepare()
            transcript = Transcript(launch.log, heading, scorer.read)
        except OSError as error:
            raise CannotStart(f"{error.filename}: {error.strerror}; --trials-dir names another place") from None
        watch = Watch(self._launcher, transcript, listener, self.bell, self._shutdown, recipe.run.timeout)
        oom_kills, earlier_result = outcome.oom_kills(), _version(launch.result)
        with closing(transcript):
            if recipe.run.function:
                answer = self._call(recipe, syntax, launch, watch, scorer)
            else:
                answer = None
                display = _LIVE if syntax.needs_steps else _WIDE
                self._launcher.start(launch.argv, self._environment(recipe, launch, display), recipe.cwd)
                watch.wait()
        if watch.verdict:
            ended = watch.verdict
        elif answer:
            ended = _answered(answer, scorer, syntax)
        elif self._launcher.status or recipe.run.function:
            ended = outcome.crash(self._launcher.status or 0, transcript.tail, oom_kills)
            if setting := spelling.likely_setting(launch.assignment.params, recipe.run, ended.error, transcript.tail):
                ended.error += f" (try `{setting}` in the study's `run` section)"
        else:
            written = _read_result(launch.result, syntax, scorer) if _version(launch.result) != earlier_result else None
            if written is None and recipe.run.result:
                ended = outcome.failure("no_metric", f"exit code 0, but it did not write {launch.result}")
            else:
                ended = outcome.result(scorer.result(), syntax.needed, transcript.tail, returned=False)
                ended.units = scorer.units
        ended.log, ended.seconds = transcript.tail, time.monotonic() - watch.started
        if watch.verdict or not answer or ended.is_failure(syntax.needed) or self._is_spoilt(answer):
            self._unload()
        return ended

    def rest(self) -> None:
        """Give back the keeper's memory. A function stays loaded."""
        if not self._host:
            self._launcher.close()

    def close(self) -> None:
        self._unload()
        self._launcher.close()

    def _environment(self, recipe: Recipe, launch: Launch, display: dict[str, str]) -> dict[str, str]:
        hidden = recipe.variables
        inherited = {name: value for name, value in self._launcher.environment.items() if name not in hidden}
        return inherited | display | launch.env

    def _call(self, recipe: Recipe, syntax: Syntax, launch: Launch, watch: Watch, scorer: Scorer) -> Message | None:
        """The function's answer, or None if its process ended without one."""
        if self._host and _has_message(self._host):  # it can only be the end: the process died between trials
            self._unload()
        host = self._host or self._load(recipe, launch, watch)
        if watch.verdict:
            return watch.wait()
        trial = launch.assignment
        watch.restart_clock()
        host.send(
            trial.model_dump() | {"dir": str(launch.directory), "env": launch.env, "objectives": syntax.objectives}
        )
        while (message := watch.wait(host)) and "step" in message:
            scorer.report(message["step"], message["metrics"])
            watch.listener.await_verdict()
            host.send({"stop": bool(watch.listener.stop_reason)})
            # It is unwinding by itself, and can stay loaded.
            watch.stop_is_heeded = bool(watch.listener.stop_reason)
        if message and watch.verdict:
            host.close()
            watch.wait()
        self._launcher.drain(watch.transcript.write)
        return message

    def _load(self, recipe: Recipe, launch: Launch, watch: Watch) -> Channel:
        ours, theirs = socket.socketpair()
        self._host = host = Channel(ours)
        argv = [*python_module("graspd_worker.function_host"), str(recipe.run.function)]
        with theirs:
            self._launcher.start(argv, self._environment(recipe, launch, _WIDE), recipe.cwd, theirs.fileno())
        answer = watch.wait(host) or {}
        if "loaded" in answer:
            self.loaded = recipe
            self._residents = self._launcher.processes() if answer["children"] else set()
        elif not watch.verdict:
            self._launcher.drain(watch.transcript.write)
            cause = answer.get("error") or outcome.crash(self._launcher.status or 0, "", outcome.oom_kills()).error
            self._unload()
            raise CannotStart(f"{recipe.run.function}: {cause}", log=watch.transcript.tail)
        return host

    def _is_spoilt(self, answer: Message) -> bool:
        return answer["gpu_fault"] or self._left_processes(answer)

    def _left_processes(self, answer: Message) -> bool:
        if not answer["children"]:
            return False
        import psutil

        for pid in self._launcher.processes() - self._residents:
            with suppress(psutil.Error):
                line = " ".join(psutil.Process(pid).cmdline())
                if line and pid != answer["pid"] and not any(helper in line for helper in _HELPERS):
                    return True
        return False

    def _unload(self) -> None:
        if self._host:
            # Closing lets it exit as Python does, running `atexit`.
            self._host.close()
            self._host = self.loaded = None
            patience = time.monotonic() + 1
            while self._launcher.status is None:
                left = patience - time.monotonic()
                if left <= 0:
                    self._launcher.stop(1)
                self._launcher.pump(lambda *_: None, timeout=left if left > 0 else 1)


def _answered(answer: Message, scorer: Scorer, syntax: Syntax) -> Outcome:
    if "stopped" in answer:
        return Outcome("stopped")
    if "error" in answer:
        return outcome.failure(answer["cause"], answer["error"])
    returned = answer["result"]
    if returned is not None:
        scorer.note(returned if isinstance(returned, dict) else {syntax.objective.metric: returned})
    ended = outcome.result(scorer.result(), syntax.needed, "", returned=True)
    ended.certain = True  # its process would have seen a SIGTERM
    return ended


def _has_message(channel: Channel) -> bool:
    poll = select.poll()
    poll.register(channel, select.POLLIN)
    return bool(poll.poll(0))


def _version(path: Path) -> tuple[int, int] | None:
    """Tells a file that this attempt wrote from one that an earlier attempt left."""
    with suppress(OSError):
        status = os.stat(path)
        return status.st_ino, status.st_ctime_ns
    return None


def _read_result(path: Path, syntax: Syntax, scorer: Scorer) -> Metrics | None:
    """A JSON object, a bare number, or lines such as a program might print."""
    try:
        with path.open("rb") as file:
            text = clean(file.read(_RESULT_BYTES)).lstrip("\ufeff")
    except OSError:
        return None
    data = parse_json(text)
    if isinstance(data, dict | float):
        rows = [dict(numbers_in(data)) if isinstance(data, dict) else {syntax.objective.metric: data}]
    else:
        rows = list(map(scorer.parse, text.splitlines()))
    for row in rows:
        scorer.note(row)
    return scorer.result()
