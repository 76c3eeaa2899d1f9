"""A study as one worker serves it."""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from graspd.client import Client
from graspd.errors import Conflict, GraspdError, Invalid
from graspd.runspec import RunSpec
from graspd.spec import StudySpec
from graspd.study import Study
from graspd.studyfile import load_study
from graspd.validation import validate
from graspd.wire import Assignment
from graspd_worker.metrics import Syntax
from graspd_worker.recipe import Recipe, study_directory

_DURATIONS_KEPT = 20
_FRESH_SECONDS = 10


@dataclass(frozen=True)
class Source:
    """A study and what runs its trials, checked before any coordinator hears of it."""

    spec: StudySpec
    recipe: Recipe

    @classmethod
    def from_file(cls, path: Path, command: Sequence[str], base: Path | None = None) -> "Source":
        file = load_study(path)
        try:
            return cls._of(file.spec, file.run or RunSpec(), (base or path.parent).absolute(), command)
        except Invalid as error:
            raise Invalid(f"{path}: {error}") from None

    @classmethod
    def from_name(cls, client: Client, name: str, command: Sequence[str]) -> "Source":
        if not command:
            raise Invalid(f"the coordinator does not know what {name} runs: give its file, or a command after --")
        return cls._of(client.study(name).info().spec, RunSpec(), Path.cwd(), command)

    @classmethod
    def _of(cls, spec: StudySpec, run: RunSpec, base: Path, command: Sequence[str]) -> "Source":
        if command:
            # One word may be a whole command line in quotes.
            words = command[0] if len(command) == 1 and not Path(command[0]).exists() else list(command)
            run = validate(RunSpec, run.model_dump() | {"command": words, "function": None, "cwd": "."})
        Syntax(spec, run)
        recipe = Recipe(run, spec, base, Path.cwd() if command else None)
        return cls(spec.model_copy(update={"fingerprint": run.fingerprint}), recipe)


class Job:
    def __init__(self, study: Study, recipe: Recipe, trials_dir: Path) -> None:
        self.study, self.recipe = study, recipe
        info = study.info()
        self.directory = study_directory(trials_dir, info.name, info.id)
        self._id, self._fresh_until = info.id, time.monotonic() + _FRESH_SECONDS
        self._adopt(info.spec)
        self.closed = False
        self.error: GraspdError | None = None
        self.failed = 0
        self._units: dict[str, str] = {}
        self.durations: deque[float] = deque(maxlen=_DURATIONS_KEPT)
        self.ask_seconds: deque[float] = deque([0.0], maxlen=_DURATIONS_KEPT)
        # The scheduler's, under its lock:
        self.slots = 0
        self.seconds_used = 0.0
        self.dry = False
        """Whether the last ask got no trial."""
        self.polling = False
        self.ask_after = 0.0

    def close(self, error: GraspdError | None = None) -> None:
        """Ask for no more trials."""
        self.closed, self.error = True, self.error or error

    def expect(self, trial: Assignment) -> None:
        """Now and then, and whenever a trial's directory has been used before, see that the study is as we know it."""
        if time.monotonic() > self._fresh_until or (self.directory / str(trial.number)).exists():
            self.refresh()

    def check_units(self, units: dict[str, str]) -> None:
        """Or 1.2s would beat 900ms. Another worker may have begun with the other unit, so it cannot convert them."""
        for name, unit in units.items():
            if (first := self._units.setdefault(name, unit)) != unit:
                raise Invalid(f"{name} was printed in {first} and then in {unit}; have the program keep to one unit")

    def refresh(self) -> None:
        self._fresh_until = time.monotonic() + _FRESH_SECONDS
        info = self.study.info()
        if info.id != self._id:
            raise Conflict(f"study {info.name} was deleted, and another has its name; start the worker again")
        self._adopt(info.spec)

    def _adopt(self, spec: StudySpec) -> None:
        self.spec, self.syntax = spec, Syntax(spec, self.recipe.run)
