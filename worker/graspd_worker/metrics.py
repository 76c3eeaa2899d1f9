"""Finds metrics and steps in what a program prints."""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

from graspd import limits
from graspd.errors import Invalid
from graspd.runspec import RunSpec
from graspd.spec import StudySpec
from graspd_worker.numbering import WORD_START, Numbering
from graspd_worker.numerals import NUMBER, read_number, unit_after
from graspd_worker.splits import Splits

Metrics = dict[str, float]

_BETWEEN = r"""["']?[ \t]*[=:][ \t]*["']?(?:(?:tensor|tf\.Tensor|[aA]rray|np\.float\d+)\((?:\[(?=[^\s,]{1,40}\]))?)?"""
_WORD = r"[^\W\d][\w/.@-]{0,60}+(?:'s)?"
_ANY_PAIR = re.compile(f"{WORD_START}((?:{_WORD} )?{_WORD}){_BETWEEN}{NUMBER}")
_BORDER = r"[ \t]*+[|│]?[ \t]*+"
_BAR_STYLES = (".2f", ".3f", ".4f", ".3g", ".4g")
_LINE = re.compile(r"([^\r\n]+)(\r?\n|\r|)")


def printed_names(text: str, like: str) -> list[str]:
    """A few of the names that `text` gives a number, those most `like` a missing one first."""
    return get_close_matches(like, set(_ANY_PAIR.findall(text)), cutoff=0)


def is_name(text: str) -> bool:
    return 0 < len(text) <= 200 and text.isprintable() and text == text.strip()


def numbers_in(data: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    """The numbers in a JSON object. Nested ones are named by their path, as in val/loss."""
    for key, value in data.items():
        if isinstance(value, dict):
            yield from numbers_in(value, f"{prefix}{key}/")
        elif isinstance(value, float):
            yield prefix + key, value
        elif isinstance(value, str) and re.fullmatch(NUMBER, value):
            yield prefix + key, read_number(value)


def parse_json(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_int=float)
    return None


class Syntax:
    """How one study's metrics look in a line."""

    def __init__(self, spec: StudySpec, run: RunSpec) -> None:
        self.objective = spec.objective[0]
        self.objectives = [each.metric for each in spec.objective]
        self.needed = spec.needed_metrics
        self.keeps_best = run.score == "best"
        self.needs_steps = self.keeps_best or bool(spec.early_stopping)
        self._names = list(dict.fromkeys([*self.needed, *run.metrics]))
        self._custom = re.compile(run.regex) if run.regex else None
        if self._custom:
            groups = self._custom.groupindex
            self._groups = dict(groups) if self.objective.metric in groups else {**groups, **self._unnamed_group()}
            self._names = [name for name in self._names if name not in self._groups]
        names = "|".join(map(re.escape, self._names)) or "(?!)"
        self._pair = re.compile(f"{WORD_START}({names}){_BETWEEN}({NUMBER})")
        self._table_row = re.compile(rf"{_BORDER}({names})(?:[ \t]*[|│]|  |\t)[ \t]*+({NUMBER}){_BORDER}")

    def _unnamed_group(self) -> dict[str, int]:
        """The first group with no name is the objective."""
        assert self._custom
        named = self._custom.groupindex
        unnamed = [index for index in range(1, self._custom.groups + 1) if index not in named.values()]
        if not unnamed and not named.keys() & {"step", *self._names}:
            raise Invalid(f"run.regex: no group is named after a metric of the study, such as {self.objective.metric}")
        return {self.objective.metric: unnamed[0]} if unnamed else {}

    def may_matter(self, text: str) -> bool:
        """A quick look, which spares most of a flood of output the slower one."""
        return bool(self._custom) or any(name.rpartition("/")[2] in text for name in self._names)

    def read(self, line: str, take: Callable[[re.Match[str]], bool]) -> Metrics:
        """`take` is asked about each `name=value`."""
        found = self._read_pairs(line, take)
        for match in self._custom.finditer(line) if self._custom else ():
            for name, group in self._groups.items():
                with suppress(TypeError, ValueError):
                    found[name] = float(match[group])
        return found

    def _read_pairs(self, line: str, take: Callable[[re.Match[str]], bool]) -> Metrics:
        if row := self._table_row.fullmatch(line):
            return {row[1]: read_number(row[2])}
        data = parse_json(line) if line.lstrip().startswith("{") else None
        fields = {}
        if isinstance(data, dict):
            fields = {name: number for name, number in numbers_in(data) if name in self._names}
            # A structured logger puts what was printed in one of its fields.
            line = "\n".join(value for value in data.values() if isinstance(value, str))
        return {pair[1]: read_number(pair[2]) for pair in filter(take, self._pair.finditer(line))} | fields


def _rounds_to(exact: float | None, shown: float) -> bool:
    return exact is not None and any(float(format(exact, style)) == shown for style in _BAR_STYLES)


class Scorer:
    """Follows one attempt's metrics. `on_step` gets them each time that the objective is measured."""

    def __init__(self, syntax: Syntax, on_step: Callable[[int, Metrics], None]) -> None:
        self._syntax, self._on_step = syntax, on_step
        self._latest: Metrics = {}
        self._row: Metrics = {}  # metrics that were measured together, even if printed on several lines
        self._best: Metrics = {}
        self._drawn: Metrics = {}  # by a progress bar
        self._printed: Metrics = {}  # on plain lines, since the bar last changed
        self._numbering, self._splits = Numbering(), Splits()
        self._reports_itself = False
        self.units: dict[str, str] = {}
        """The latest unit that each needed metric was printed with."""

    def read(self, text: str) -> None:
        """`text` is whole lines."""
        if self._reports_itself or not (self._syntax.may_matter(text) or "epoch" in text.lower()):
            return
        for line, end in _LINE.findall(text):
            self._numbering.note_heading(line)
            if self._syntax.may_matter(line) and (metrics := self.parse(line)):
                is_bar = end == "\r" or "%|" in line or "━" in line
                (self._take_bar if is_bar else self._take_line)(line, metrics)

    def parse(self, line: str) -> Metrics:
        ranks, objective = self._splits.ranks, self._syntax.objective.metric
        before, metrics = ranks[objective], self._syntax.read(line, self._take_pair)
        if 0 < before < ranks[objective]:
            self._best, self._row = {}, {}  # or a training loss would pass for the best
        return metrics

    def report(self, step: int, metrics: Metrics) -> None:
        """A step that the program numbers and sends itself. From then on, what it prints is only logged."""
        self._reports_itself = True
        self.note(metrics)
        self._on_step(step, self._sendable(metrics))

    def note(self, metrics: Metrics) -> None:
        if metrics.keys() & self._row.keys():
            self._best, self._row = self._best_row(), {}
        self._row |= metrics
        self._latest = self._sendable(self._latest | metrics)

    def result(self) -> Metrics:
        return self._sendable(self._latest | self._best_row()) if self._syntax.keeps_best else self._latest

    def _take_pair(self, pair: re.Match[str]) -> bool:
        taken = self._splits.accepts(pair)
        if taken and pair[1] in self._syntax.needed and (unit := unit_after(pair)):
            self.units[pair[1]] = unit
        return taken

    def _take_line(self, line: str, metrics: Metrics) -> None:
        given = metrics.pop("step", None) if "step" not in self._syntax.needed else None
        self._printed |= metrics
        self.note(metrics)
        self._count(line, given, measured=self._syntax.objective.metric in metrics, is_bar=False)

    def _take_bar(self, line: str, metrics: Metrics) -> None:
        """A progress bar shows the last epoch's metric again and again, and rounded."""
        objective = self._syntax.objective.metric
        given = metrics.pop("step", None) if "step" not in self._syntax.needed else None
        changed = {name: value for name, value in metrics.items() if repr(value) != repr(self._drawn.get(name))}
        self._drawn |= metrics
        news = {name: value for name, value in changed.items() if not _rounds_to(self._printed.pop(name, None), value)}
        # A run that is stuck shows one value for ever, and is the first that should be stopped.
        if objective in news or (objective in metrics and self._numbering.starts_epoch(line)):
            self.note({name: self._latest.get(name, value) for name, value in metrics.items()} | news)
            self._count(line, given, measured=True, is_bar=True)
        elif news:
            self.note(news)

    def _count(self, line: str, given: float | None, *, measured: bool, is_bar: bool) -> None:
        numbering = self._numbering
        is_numbered = numbering.move_to(given)
        if measured and (is_numbered or numbering.advance(line, is_bar=is_bar)):
            self._on_step(numbering.step, self._sendable(self._row))

    def _best_row(self) -> Metrics:
        objective = self._syntax.objective

        def loss(row: Metrics) -> float:
            value = row.get(objective.metric, math.nan)
            return objective.sign * value if math.isfinite(value) else math.inf

        return self._row if loss(self._row) < loss(self._best) else self._best

    def _sendable(self, metrics: Metrics) -> Metrics:
        """As many as the coordinator takes, the needed ones first."""
        names = sorted(filter(is_name, metrics), key=lambda name: name not in self._syntax.needed)
        return {name: metrics[name] for name in names[: limits.METRICS]}
