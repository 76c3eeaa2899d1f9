"""A study's trials as CSV, JSON Lines or a pandas DataFrame."""

import csv
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TextIO

from pydantic_core import from_json, to_json

from graspd.errors import Invalid, TooLarge
from graspd.spec import StudySpec
from graspd.study import Study
from graspd.transfer.cells import Choices, guard
from graspd.wire import Trial

if TYPE_CHECKING:
    import pandas

_FIRST = ("number", "state", "value")
_TIMES = ("created_at", "started_at", "finished_at")
_LAST = ("step", "feasible", "excluded", "origin", "seed", "worker", *_TIMES, "cause", "error", "stop_reason")
# As many as a spreadsheet has.
_COLUMNS = 16_384


def _row(trial: Trial) -> dict[str, Any]:
    attempt = trial.attempts[-1] if trial.attempts else None
    known = vars(trial) | ({"worker": attempt.worker, "started_at": attempt.started_at} if attempt else {})
    row = {name: known[name] for name in (*_FIRST, *_LAST) if known.get(name) is not None}
    row |= {f"params_{name}": value for name, value in trial.params.items()}
    return row | {f"metrics_{name}": value for name, value in trial.metrics.items() if value is not None}


class _Rows:
    """A trial may report any metric, so the columns are known only once every row has been seen."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self.spec = study.info().spec
        self._seen = dict.fromkeys(
            [*(f"params_{name}" for name in self.spec.space), *(f"metrics_{name}" for name in self.spec.needed_metrics)]
        )

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for row in map(_row, self._study.trials()):
            self._seen |= row
            if len(self._seen) > _COLUMNS:
                raise TooLarge(f"the table would have more than {_COLUMNS} columns; export JSON Lines instead")
            yield row

    @property
    def columns(self) -> list[str]:
        return [*_FIRST, *(name for name in self._seen if name not in (*_FIRST, *_LAST)), *_LAST]


def _listed(spec: StudySpec) -> dict[str, list[Any]]:
    return {f"params_{name}": each.values for name, each in spec.space.items() if hasattr(each, "values")}


def _spell(value: Any) -> Any:
    if isinstance(value, str):
        return guard(value)
    return ("true" if value else "false") if isinstance(value, bool) else value


@lru_cache(1)  # an import gives many trials the same
def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def write_csv(study: Study, file: TextIO) -> None:
    rows = _Rows(study)
    spellers: dict[str, Any] = dict.fromkeys(_TIMES, _time)
    spellers |= dict.fromkeys(("feasible", "excluded", "origin", "worker", "error", "stop_reason"), _spell)
    spellers |= {
        name: lru_cache(None, typed=True)(Choices(values).spell) for name, values in _listed(rows.spec).items()
    }
    with tempfile.TemporaryFile() as spool:
        spool.writelines(to_json(row) + b"\n" for row in rows)
        spool.seek(0)
        writer, columns = csv.writer(file), rows.columns
        writer.writerow(columns)
        for row in map(from_json, spool):
            row |= {name: spell(row[name]) for name, spell in spellers.items() if name in row}
            writer.writerow(map(row.get, columns))


def write_json_lines(study: Study, file: TextIO) -> None:
    """Each line is a trial as the REST API gives it."""
    file.writelines(f"{trial.model_dump_json()}\n" for trial in study.trials())


def dataframe(study: Study) -> "pandas.DataFrame":
    try:
        import pandas
    except ImportError:
        raise Invalid("study.dataframe() needs pandas: pip install pandas") from None
    rows = _Rows(study)
    records = list(rows)
    # Left to itself, pandas would turn 3 into 3.0 beside an empty cell, and true into 1 beside a number.
    types: dict[str, Any] = {"step": "Int64", "feasible": "boolean", "value": float}
    types |= {f"params_{name}": "Int64" for name, each in rows.spec.space.items() if each.type == "int" and each.when}
    types |= {name: object for name, values in _listed(rows.spec).items() if len(set(map(type, values))) > 1}
    columns = {name: pandas.Series([row.get(name) for row in records], dtype=types.get(name)) for name in rows.columns}
    return pandas.DataFrame(columns | {name: pandas.to_datetime(columns[name], unit="s", utc=True) for name in _TIMES})
