"""A study file converted from another tool's description of a search."""

import io
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from graspd.errors import Invalid
from graspd.spec import StudySpec
from graspd.studyfile import StudyDocument
from graspd.validation import validate


def legal_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "-", text, flags=re.ASCII).strip(".-")[:100] or "study"


@dataclass
class Draft:
    """`notes` are the changes of meaning. `refusals` are gathered too, so that one run names them all."""

    source: str
    document: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)

    def name(self, wanted: str | None, original: str) -> None:
        legal = legal_name(original)
        self.document["name"] = wanted or legal
        if not wanted and legal != original:
            self.notes.append(f"name: {original!r} became {legal}")

    def objective(self, goals: Iterable[tuple[str, str]]) -> None:
        objectives = [{"metric": metric, "goal": goal} for metric, goal in goals]
        self.document["objective"] = objectives if len(objectives) > 1 else objectives[0]

    def check(self) -> StudySpec:
        try:
            if self.refusals:
                raise Invalid("; ".join(self.refusals))
            validate(StudyDocument, self.document)
        except Invalid as error:
            raise Invalid(f"{self.source} cannot be converted: {error}") from None
        return validate(StudySpec, {key: value for key, value in self.document.items() if key != "run"})

    def to_yaml(self) -> str:
        yaml, text = YAML(), io.StringIO()
        yaml.width = 4096
        tall = ("space", "run")
        yaml.dump(
            {
                key: {name: _on_one_line(each) for name, each in value.items()} if key in tall else _on_one_line(value)
                for key, value in self.document.items()
            },
            text,
        )
        return text.getvalue()


def _on_one_line(value: Any) -> Any:
    if not isinstance(value, dict | list):
        return value
    styled = CommentedMap(value) if isinstance(value, dict) else CommentedSeq(value)
    styled.fa.set_flow_style()
    return styled
