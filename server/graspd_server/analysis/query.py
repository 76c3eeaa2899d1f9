"""Filters, sorts and pages a study's trials."""

import json
import math
import operator
import re
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from graspd.errors import Invalid
from graspd.fields import Value
from graspd.space import identity
from graspd_server.analysis.table import FLAGS, NUMBERS, WORDS, Table
from graspd_server.search.arrays import Floats, Mask
from graspd_server.search.axes import INACTIVE

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "==": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
_COMPARISON = re.compile(rf"\s*({'|'.join(_OPERATORS)})\s*(.+)", re.DOTALL)
_OWN_FIELDS = ("number", "value", "rank", "duration", *WORDS, *FLAGS, *NUMBERS)


class Column(NamedTuple):
    """NaN where a trial has no value. With `labels`, the others are positions among them."""

    keys: Floats
    labels: Sequence[Value] | None = None


class Page(NamedTuple):
    numbers: list[int]
    total: int
    next: str | None


def _fields(table: Table) -> dict[str, tuple[str, str]]:
    """The kind and name that each spelling means. A prefix settles a clash."""
    named = {"metrics": table.spec.needed_metrics, "params": list(table.spec.space)}
    fields = {name: (kind, name) for kind, names in named.items() for name in names}
    fields |= {name: ("own", name) for name in _OWN_FIELDS}
    return fields | {f"{kind}.{name}": (kind, name) for kind, names in named.items() for name in names}


def _column(table: Table, kind: str, name: str) -> Column:
    if kind == "metrics":
        return Column(table.metrics[:, table.spec.needed_metrics.index(name)])
    if kind == "params":
        index = table.encoding.names.index(name)
        codes, axis = table.codes[:, index], table.encoding.axes[index]
        if labels := getattr(table.spec.space[name], "values", None):
            return Column(np.where(np.isfinite(codes), codes, math.nan), labels)
        values = np.where(codes == INACTIVE, math.nan, axis.origin + axis.step * codes)
        if axis.discrete and axis.step % 1:  # 0.1 + 0.2 has to equal 0.3
            distinct, positions = np.unique(values, return_inverse=True)
            values = np.array([float(f"{value:.15g}") for value in distinct])[positions]
        return Column(values)
    match name:
        case "number":
            return Column(np.arange(table.size, dtype=float))
        case "value":
            return Column(np.where(table.has("state", "complete"), table.metrics[:, 0], math.nan))
        case "rank":
            losses = table.losses
            return Column(np.where(losses < math.inf, np.searchsorted(np.sort(losses), losses) + 1, math.nan))
        case "duration":
            return Column(table["finished_at"] - table["started_at"])
        case _ if name in WORDS:
            words, known = list(table.words)[1:], ~np.isnan(table[name])
            keys = np.full(table.size, math.nan)
            keys[known] = np.argsort(np.argsort(np.array(words, dtype=object)))[table[name][known].astype(int) - 1]
            return Column(keys, sorted(map(str, words)))
    return Column(table[name], [False, True] if name in FLAGS else None)


def _literal(text: str) -> Value:
    try:
        value = json.loads(text)
        return value if isinstance(value, bool | str | None) else float(value)
    except (ValueError, TypeError, OverflowError, RecursionError):
        try:
            return float(text)
        except ValueError:
            return text


def _is_number(value: Value) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _matches(table: Table, condition: str) -> Mask:
    # A name may hold any character, so it is found among the known ones rather than by the operator.
    fields, condition = _fields(table), condition.strip()
    for field in sorted(filter(condition.startswith, fields), key=len, reverse=True):
        if parts := _COMPARISON.fullmatch(condition, len(field)):
            break
    else:
        raise Invalid(f"where: {condition[:100]!r} is not a comparison such as lr<0.01. {_help(table)}", field="where")
    (keys, labels), compare, value = _column(table, *fields[field]), _OPERATORS[parts[1]], _literal(parts[2])
    if labels is not None and compare in (operator.eq, operator.ne):
        # `1` is the text "1" where only that is listed.
        wanted = identity(value) if identity(value) in map(identity, labels) else identity(parts[2])
        return np.isin(keys, [index for index, label in enumerate(labels) if compare(identity(label), wanted)])
    if not _is_number(value):
        raise Invalid(f"where: {field} {parts[1]} needs a number, not {parts[2][:100]!r}", field="where")
    if labels is not None:
        return np.isin(keys, [i for i, label in enumerate(labels) if _is_number(label) and compare(label, value)])
    return np.asarray(compare(keys, value) & ~np.isnan(keys))


def _help(table: Table) -> str:
    return f"Fields: {', '.join([*table.encoding.names[:20], *table.spec.needed_metrics[:20], *_OWN_FIELDS])}"


def _sort_keys(table: Table, sort: str) -> Floats:
    """Trials with no value come last in either direction."""
    fields = _fields(table)
    sign = 1 if sort in fields else -1
    field = fields.get(sort) or fields.get(sort.removeprefix("-"))
    if field is None:
        raise Invalid(f"sort: there is no field {sort[:100]!r}. {_help(table)}", field="sort")
    keys = table.losses if field == ("own", "rank") else _column(table, *field).keys
    return np.where(np.isfinite(keys), sign * keys, math.inf)


def page(table: Table, where: Sequence[str], sort: str, cursor: str | None, limit: int) -> Page:
    """A cursor holds the last trial's number and key, so that paging survives changes to the study."""
    passing = ~np.isnan(table["state"])
    for condition in where:
        passing &= _matches(table, condition)
    total, keys = int(np.count_nonzero(passing)), _sort_keys(table, sort)
    if cursor:
        number, _, packed = cursor.partition("_")
        if not packed:
            raise Invalid("cursor: it belongs to a listing with another sort or filter", field="cursor")
        (key,) = struct.unpack(">d", bytes.fromhex(packed))
        passing &= (keys > key) | ((keys == key) & (np.arange(table.size) > int(number)))
    numbers = np.flatnonzero(passing)
    if more := len(numbers) > limit:
        numbers = numbers[keys[numbers] <= np.partition(keys[numbers], limit)[limit]]
    shown = numbers[np.argsort(keys[numbers], kind="stable")[:limit]].tolist()
    return Page(shown, total, f"{shown[-1]}_{struct.pack('>d', keys[shown[-1]]).hex()}" if more else None)
