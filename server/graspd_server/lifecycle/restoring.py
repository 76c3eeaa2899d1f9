"""Makes a study from an archive, in one transaction. Its running totals are counted afresh from its trials."""

import gzip
import io
import math
import zlib
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from graspd.errors import Conflict, Invalid, TooLarge
from graspd.fields import Params, Value
from graspd.spec import StudySpec
from graspd.validation import explain
from graspd.wire import Trial
from graspd_server.lifecycle import editing, transitions
from graspd_server.lifecycle.archive_format import LINE_BYTES, UNPACKED_BYTES, Head, Line
from graspd_server.lifecycle.coordinator import Coordinator
from graspd_server.store.ledger import Ledger, insert_study
from graspd_server.store.reader import Reader
from graspd_server.store.records import digest

M = TypeVar("M", bound=BaseModel)

_FLUSH_BYTES = 2**20
_RECOUNTED = {"counts", "next_number", "spent", "successes", "failures", "unleased", "best", "best_loss"}


async def restore(coordinator: Coordinator, content: bytes, name: str | None) -> str:
    """Returns the new study's name, which is `name` or else the archive's own."""
    lines = _lines(content)

    def read_head() -> Head:
        try:
            head = _parse(Head, next(lines, b""))
        except ValueError as error:
            raise Invalid(f"line 1 does not start an archive that this version of graspd reads: {error}") from None
        head.specs = [spec.model_copy(update={"name": name or head.specs[-1].name}) for spec in head.specs]
        editing.vet(head.specs[-1])
        return head

    head = await coordinator.compute(read_head)
    await coordinator.database.transact(partial(_store, head=head, lines=lines))
    return head.specs[-1].name


def _lines(content: bytes) -> Iterator[bytes]:
    size = 0
    try:
        with gzip.open(io.BytesIO(content)) as file:
            while line := file.readline(LINE_BYTES):
                size += len(line)
                if len(line) == LINE_BYTES or size > UNPACKED_BYTES:
                    raise TooLarge(f"an archive unpacks to {UNPACKED_BYTES >> 30} GiB, {LINE_BYTES >> 20} MiB a line")
                yield line
    except (OSError, EOFError, zlib.error) as error:
        raise Invalid(f"this is no archive, or a damaged one: {error}") from None


def _parse(model: type[M], line: bytes) -> M:
    try:
        return model.model_validate_json(line)
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
        if not first["loc"]:
            raise ValueError(first["msg"]) from None
        whole = {**first, "loc": (".".join(map(str, first["loc"])),)}
        raise ValueError(explain(model, [whole], None)) from None


def _store(reader: Reader, head: Head, lines: Iterator[bytes]) -> None:
    name = head.specs[0].name
    if not insert_study(reader, head.specs[0]):
        raise Conflict(f"study {name} exists; give the imported one another name")
    restorer = _Restorer(Ledger(reader, name), head)
    number, unflushed, ended = 1, 0, False
    try:
        for text in lines:
            number += 1
            if ended:
                raise ValueError("it comes after the end")
            line = _parse(Line, text)
            restorer.take(line)
            ended, unflushed = line.end, unflushed + len(text)
            if unflushed > _FLUSH_BYTES:
                restorer.ledger.flush()
                unflushed = 0
        if not ended:
            raise ValueError("the archive stops short of its end")
        restorer.finish()
    except ValueError as error:
        raise Invalid(f"line {number}: {error}") from None


class _Restorer:
    def __init__(self, ledger: Ledger, head: Head) -> None:
        self.ledger, self._head = ledger, head
        self._points: Counter[bytes] = Counter()
        self._revision = head.revision
        for spec in head.specs[1:]:
            ledger.save_spec(spec)
        ledger.revise()
        vars(ledger.progress).update({key: value for key, value in head.progress if key not in _RECOUNTED})

    def take(self, line: Line) -> None:
        ledger = self.ledger
        if line.trial:
            self._take_trial(line.trial)
        if line.step:
            ledger.save_step(self._known(line.step.number), line.step.step, line.step.metrics)
        if line.rung:
            ledger.save_rung(line.rung.rung, self._known(line.rung.number), line.rung.loss)
        if line.log:
            ledger.save_log(self._known(line.log.number), line.log.tail)
        if line.worker:
            vars(ledger.worker(line.worker.name)).update(vars(line.worker))

    def finish(self) -> None:
        progress = self.ledger.progress
        if progress.next_number != self._head.progress.next_number:
            raise ValueError(f"the archive has {progress.next_number} of its {self._head.progress.next_number} trials")
        if progress.baseline is not None:
            self._known(progress.baseline)
        if plan := progress.reruns:
            for number in (*plan.of, *plan.finalists, *(rerun for reruns in plan.of.values() for rerun in reruns)):
                self._known(number)
            if plan.of and plan.baseline not in (None, *plan.of):
                raise ValueError("the reruns of `confirm` leave out their baseline")
        self.ledger.study.revision = self._revision
        self.ledger.close()

    def _known(self, number: int) -> int:
        if not 0 <= number < self.ledger.progress.next_number:
            raise ValueError(f"the archive refers to trial {number}, and has no such trial before this line")
        return number

    def _take_trial(self, trial: Trial) -> None:
        ledger, progress = self.ledger, self.ledger.progress
        if trial.number != progress.next_number:
            raise ValueError(f"trial {trial.number} stands where trial {progress.next_number} should")
        trial.params = _point(self._head.specs, trial.params)
        _check_outcome(ledger.spec, trial)
        point = digest(trial.params)
        if trial.repeat != self._points[point]:
            raise ValueError(f"repeat is {trial.repeat}, and {self._points[point]} earlier trials have these params")
        self._points[point] += 1
        progress.next_number += 1
        progress.spent += trial.origin != "import"
        transitions.tally(progress, trial, +1)
        if (loss := ledger.study.loss(trial)) is not None:
            # Among equals the best is the one that finished first, which only the archive knows.
            kept = loss == progress.best_loss and trial.number == self._head.progress.best
            if kept or progress.best_loss is None or loss < progress.best_loss:
                progress.best, progress.best_loss = trial.number, loss
        ledger.study.revision = trial.revision  # which `add` stamps on the trial
        self._revision = max(self._revision, trial.revision)
        ledger.add(trial, point)


def _point(specs: list[StudySpec], params: Params) -> Params:
    """A value may lie outside the space as it is now, if an earlier version allowed it."""
    spec = specs[-1]
    point = {name: _value(specs, name, value) for name, value in params.items()}
    for name, parameter in spec.space.items():
        if (name in point) != (not parameter.when or parameter.is_active(point)):
            raise ValueError(f"{name}: it is {'inactive in' if name in point else 'missing from'} this trial")
    return point


def _value(specs: list[StudySpec], name: str, value: Value) -> Value:
    if (current := specs[-1].space.get(name)) is None:
        raise ValueError(f"{name[:200]!r} is not a parameter of the study")
    spellings = []
    for spec in reversed(specs):
        if (parameter := spec.space.get(name)) and parameter.type == current.type:
            try:
                spellings.append(parameter.canonical(value))
            except (ValueError, TypeError, OverflowError):
                continue
            if type(spellings[-1]) is type(value):  # one version may list 2 where another lists 2.0
                break
    if not spellings or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError(f"{name}: no version of the study allows {str(value)[:60]}")
    return spellings[-1]


def _check_outcome(spec: StudySpec, trial: Trial) -> None:
    value, feasible = None, None
    if trial.state == "complete":
        if None in map(trial.metrics.get, spec.needed_metrics):
            raise ValueError(f"a complete trial needs the metrics {', '.join(spec.needed_metrics)}")
        value, feasible = trial.metrics[spec.objective[0].metric], transitions.is_feasible(spec, trial.metrics)
    if (trial.value, trial.feasible) != (value, feasible):
        raise ValueError("value and feasible do not follow from the trial's state and metrics")
    if (trial.state == "failed") != (trial.cause is not None):
        raise ValueError("a failed trial has a cause, and no other does")
    if (trial.finished_at is None) != (trial.state in ("queued", "running")):
        raise ValueError(f"finished_at does not fit a {trial.state} trial")
    running = [attempt for attempt in trial.attempts if attempt.state == "running"]
    if len(running) != (trial.state == "running") or (running and running[0] is not trial.attempts[-1]):
        raise ValueError("a running trial is held by its last attempt, and no other attempt runs")
    if running and (running[0].lease_seconds is None) != (running[0].expires_at is None):
        raise ValueError("a leased attempt needs both lease_seconds and expires_at")
