"""Turns rows of past results into trials, and adds them to a study, all or none."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from pydantic_core import to_json

from graspd import limits
from graspd.errors import Invalid, TooLarge
from graspd.fields import Params, Value
from graspd.space import ChoiceParameter, OrdinalParameter, Parameter
from graspd.spec import StudySpec
from graspd.study import Study
from graspd.transfer.cells import Choices, Numbers, unguard
from graspd.transfer.columns import Layout
from graspd.wire import Added

_STATES = {
    **dict.fromkeys(("complete", "completed", "finished", "done", "ok", "success", "succeeded"), "complete"),
    **dict.fromkeys(("failed", "fail", "crashed", "error"), "failed"),
    **dict.fromkeys(("stopped", "pruned"), "stopped"),
    **dict.fromkeys(("running", "waiting", "queued", "pending", "new"), "unfinished"),
    **dict.fromkeys(("cancelled", "canceled", "killed"), "cancelled"),
}
_FLAGS = {"": False, "false": False, "no": False, "0": False, "true": True, "yes": True, "1": True}


class Row(NamedTuple):
    """`place` names it in a message. An empty cell is None. `course` has a `NewTrial`'s reports and period."""

    place: str
    layout: Layout
    cells: Sequence[Any]
    course: Mapping[str, Any] = {}


@dataclass
class Table:
    """With `numbers` the cells are text, and without they have JSON's types."""

    rows: Iterable[Row]
    numbers: Numbers | None = None
    notes: Sequence[str] = ()


@dataclass
class Results:
    """Checked trials, held as the JSON that will be sent."""

    spec: StudySpec
    entries: list[bytes] = field(default_factory=list)
    places: list[str] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    notes: dict[str, None] = field(default_factory=dict)

    def add_to(self, study: Study) -> int:
        if not self.entries:
            return 0
        body = b'{"trials":[%b]}' % b",".join(self.entries)
        try:
            # Sent once: a retry after a lost reply would add every trial again.
            reply = study.connection.request("POST", f"{study.path}/trials", body, wait=600, retry_seconds=0)
        except Invalid as error:
            if not (refused := error.refused_trial()):
                raise
            position, cause = refused
            raise Invalid(f"{self.places[position]}: {cause}") from None
        return len(Added.model_validate_json(reply).numbers)


class _NoResult(Exception):
    """The row is sound, and has nothing to teach."""


def read_results(table: Table, spec: StudySpec, study: Study | None = None) -> Results:
    """Raises Invalid, naming the row. Results that `study` already has are left out, so importing twice is harmless."""
    results, size = Results(spec, notes=dict.fromkeys(table.notes)), 0
    reader = _RowReader(spec, table.numbers, results.notes)
    present = Counter(_key(spec, each.params, each.state, each.metrics) for each in (study.trials() if study else ()))
    for row in table.rows:
        try:
            params, state, metrics, error = reader.read(row)
            outcome: dict[str, Any] = {"metrics": metrics} if error is None else {"error": error}
            if state == "stopped":
                outcome["stopped"] = True
            entry = to_json({"params": params, "repeat": True, **outcome, **row.course}, inf_nan_mode="strings")
        except _NoResult as reason:
            results.left_out[str(reason)] += 1
            continue
        except (ValueError, OverflowError) as fault:
            raise Invalid(f"{row.place}: {fault}") from None
        if present and present[key := _key(spec, params, state, metrics)]:
            present[key] -= 1
            results.left_out["already in the study"] += 1
            continue
        results.entries.append(entry)
        results.places.append(row.place)
        size += len(entry) + 1
        if size > limits.BULK_BYTES - 100:
            raise TooLarge(f"{row.place}: one import takes {limits.BULK_BYTES >> 20} MiB of trials; split it here")
    return results


def _key(spec: StudySpec, params: Params, state: str, metrics: Mapping[str, float | None]) -> bytes:
    result = [metrics.get(name) for name in spec.needed_metrics] if state == "complete" else state
    return to_json([[params.get(name) for name in spec.space], result])


class _RowReader:
    def __init__(self, spec: StudySpec, numbers: Numbers | None, notes: dict[str, None]) -> None:
        self._spec, self._notes = spec, notes
        self._is_text, self._numbers = numbers is not None, numbers or Numbers()
        self._parameters = [(name, spec.space[name], self._converter(spec.space[name])) for name in spec.order]
        self._layout: Layout | None = None

    def read(self, row: Row) -> tuple[Params, str, dict[str, float], str | None]:
        if row.layout is not self._layout:
            self._layout = row.layout
            self._notes.update(dict.fromkeys(row.layout.notes))
        fields = {name: str(row.cells[at]) for name, at in row.layout.fields.items() if row.cells[at] is not None}
        state = _state(fields) if fields else "complete"
        params = self._params(row, state)
        if state == "failed":
            return params, state, {}, unguard(fields.get("error", "it failed where it ran"))[: limits.LOG_LENGTH]
        metrics = self._metrics(row, state)
        if state == "complete" and not all(math.isfinite(metrics[name]) for name in self._spec.needed_metrics):
            self._notes["a result that is not finite makes a failed trial"] = None
            state = "failed"
        return params, state, metrics, None

    def _converter(self, parameter: Parameter) -> Callable[[Any], Value]:
        if not isinstance(parameter, ChoiceParameter | OrdinalParameter):
            return partial(self._numbers.read, whole=True) if parameter.type == "int" else self._numbers.read
        return partial(Choices(parameter.values).read, numbers=self._numbers) if self._is_text else _scalar

    def _params(self, row: Row, state: str) -> Params:
        params: Params = {}
        for name, parameter, convert in self._parameters:
            at = row.layout.params.get(name)
            cell = None if at is None else row.cells[at]
            try:
                if parameter.when and not parameter.is_active(params):
                    if cell is not None:
                        raise ValueError("its `when` makes it inactive here, so leave it empty")
                elif cell is not None:
                    params[name] = parameter.canonical(convert(cell))
                elif at is not None and None in getattr(parameter, "values", ()):
                    params[name] = None  # pandas writes None as it writes an inactive parameter
                elif state != "complete":
                    raise _NoResult("ended before they had all their params")
                elif parameter.has_default and (at is None or not self._is_text):
                    params[name] = parameter.default
                    self._notes[f"where {name} is missing it was given its default"] = None
                else:
                    raise ValueError(_absence(name, at))
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
        return params

    def _metrics(self, row: Row, state: str) -> dict[str, float]:
        metrics = {}
        for name in self._spec.needed_metrics:
            at = row.layout.metrics.get(name)
            try:
                if at is not None and row.cells[at] is not None:
                    metrics[name] = float(self._numbers.read(row.cells[at]))
                elif state == "complete":
                    raise ValueError(_absence(name, at) + ("" if at is None else "; write NaN if the trial failed"))
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
        for name, at in row.layout.extras.items():
            if row.cells[at] is not None:
                try:
                    metrics[name] = float(self._numbers.read(row.cells[at]))
                except ValueError:
                    self._notes[f"{name} is kept as a metric only where it is plainly a number"] = None
        return metrics


def _scalar(cell: Any) -> Value:
    if not isinstance(cell, (bool, int, float, str)):
        raise ValueError("a value must be a number, text, true, false or null")
    return cell


def _absence(name: str, position: int | None) -> str:
    return f"it is missing; if it has another name, pass --column OTHER={name}" if position is None else "it is empty"


def _state(fields: Mapping[str, str]) -> str:
    """Raises _NoResult for a row that is to be left out."""
    word = fields.get("state", "failed" if "error" in fields else "complete")
    state = _STATES.get(word.strip().lower().removeprefix("trialstate."))
    excluded = _FLAGS.get(fields.get("excluded", "").lower())
    if state is None:
        raise ValueError(f"state: {word[:60]!r} is not complete, failed, stopped, running, queued or cancelled")
    if excluded is None:
        raise ValueError(f"excluded: {fields['excluded'][:60]!r} is not true or false")
    if excluded or fields.get("cause") == "lost":
        raise _NoResult("excluded" if excluded else "lost")
    if state in ("unfinished", "cancelled"):
        raise _NoResult(state)
    return state
