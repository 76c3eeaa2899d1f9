"""Works out which column of a table holds which parameter or metric."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from graspd.spec import StudySpec

_FIELDS = {"state": ("state", "status"), "error": ("error",), "excluded": ("excluded",), "cause": ("cause",)}
_PARAM = ("params_", "params.")
_METRIC = ("metrics_", "metrics.")
_ATTRIBUTE = ("user_attrs_", "user_attrs.")
# What graspd, Optuna and pandas write beside the results. Nobody needs to hear that these were not read.
_BOOKKEEPING = re.compile(
    r"|(params|metrics)\.|unnamed:_0|number|value|seed|origin|step|feasible|stop_reason|repeat|attempts?|worker|note(\..*)?|revision"
    r"|(created|started|finished)_at|datetime_(start|complete)|duration|system_attrs_.*"
)


@dataclass
class Layout:
    """Column positions by name. `extras` are metrics that the study does not need."""

    params: dict[str, int] = field(default_factory=dict)
    metrics: dict[str, int] = field(default_factory=dict)
    extras: dict[str, int] = field(default_factory=dict)
    fields: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def _fold(heading: str) -> str:
    return "_".join(heading.casefold().split())


def _after(heading: str, prefixes: Sequence[str]) -> str | None:
    return next((heading[len(prefix) :] for prefix in prefixes if _fold(heading).startswith(prefix)), None)


class Columns:
    """`renames` maps a heading to the name that the study has for it."""

    def __init__(self, spec: StudySpec, renames: Mapping[str, str]) -> None:
        self._spec = spec
        prefixes = dict.fromkeys(spec.needed_metrics, _METRIC[0]) | dict.fromkeys(spec.space, _PARAM[0])
        self._renames = {_fold(heading): prefixes.get(name, "") + name for heading, name in renames.items()}
        self._known = {_fold(heading) for _, _, heading in self._candidates(())}
        # Their cells, such as a version 1.5, say nothing about the file's decimal mark.
        self.textual = {
            name for name, each in spec.space.items() if any(isinstance(v, str) for v in getattr(each, "values", ()))
        }

    def score(self, headings: Sequence[str]) -> int:
        """How much a row looks like the header."""
        return len(self._known.intersection(map(_fold, self._renamed(headings))))

    def layout(self, headings: Sequence[str]) -> Layout:
        """Raises ValueError where a column is in doubt."""
        layout, free = Layout(), dict(enumerate(self._renamed(headings)))
        candidates = list(self._candidates(headings))
        exact = {heading for _, _, heading in candidates}
        positions: dict[str, list[int]] = {}
        for position, heading in free.items():
            positions.setdefault(_fold(heading), []).append(position)
        for kind, name, wanted in candidates:
            found: dict[str, int] = getattr(layout, kind)
            alike = [position for position in positions.get(_fold(wanted), ()) if position in free]
            matches = [position for position in alike if free[position] == wanted or free[position] not in exact]
            if matches and name not in found:
                if len(matches) > 1:
                    raise ValueError(f"columns {matches[0] + 1} and {matches[1] + 1} are both {wanted}")
                found[name] = matches[0]
                del free[matches[0]]
                if kind == "metrics" and name not in wanted:
                    layout.notes.append(f"column {wanted} was read as {name}")
        self._sort_rest(layout, free)
        return layout

    def _renamed(self, headings: Sequence[str]) -> list[str]:
        return [self._renames.get(_fold(heading), heading.strip()) for heading in headings]

    def _candidates(self, headings: Sequence[str]) -> Iterator[tuple[str, str, str]]:
        """The headings under which each thing may stand, surest first."""
        spec = self._spec
        yield from (("params", name, prefix + name) for name in spec.space for prefix in _PARAM)
        for prefix in (*_METRIC, "value_", "values_"):
            yield from (("metrics", name, prefix + name) for name in spec.needed_metrics)
        # Beside prefixed columns, a bare `seed` or `value` is the bookkeeping of whatever wrote the file.
        if all(_after(heading, _PARAM) is None for heading in headings):
            yield from (("params", name, name) for name in spec.space)
        if all(_after(heading, _METRIC) is None for heading in headings):
            yield from (("metrics", name, name) for name in spec.needed_metrics)
            for index, objective in enumerate(spec.objective):
                yield "metrics", objective.metric, "value" if len(spec.objective) == 1 else f"values_{index}"
        yield from (("metrics", name, prefix + name) for name in spec.needed_metrics for prefix in _ATTRIBUTE)
        yield from (("fields", name, heading) for name, words in _FIELDS.items() for heading in words)

    def _sort_rest(self, layout: Layout, free: dict[int, str]) -> None:
        ignored = []
        for position, heading in free.items():
            if name := _after(heading, _PARAM):
                raise ValueError(f"{name} is not a parameter of the study, and the results depend on it")
            if name := _after(heading, (*_METRIC, *_ATTRIBUTE)):
                if name not in layout.metrics:
                    layout.extras[name] = position
            elif not _BOOKKEEPING.fullmatch(_fold(heading)):
                ignored.append(heading)
        for name in self._spec.space.keys() - layout.params.keys():
            # Else a misspelt heading would give every row the default.
            if likely := difflib.get_close_matches(name, ignored, n=1, cutoff=0.8):
                raise ValueError(f"there is no column {name}; if {likely[0]} is it, pass --column '{likely[0]}={name}'")
        if ignored:
            layout.notes.append(f"columns not read: {', '.join(ignored)[:500]}")
