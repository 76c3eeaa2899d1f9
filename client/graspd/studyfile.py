"""Reads a study from a YAML, JSON or TOML file."""

import json
import os
import re
import tomllib
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, SequenceNode
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from graspd import limits
from graspd.errors import Invalid
from graspd.runspec import RunSpec
from graspd.spec import StudySpec
from graspd.validation import M, validate

# Common slips in a line, of which YAML's own messages name only the effect.
_SLIPS = {
    rb"^ *\t": "indent with spaces, not tabs",
    rb": +\{[\w.]+\} *\S": "text that starts with a placeholder must be in quotes",
    "\N{NO-BREAK SPACE}".encode(): "it has a no-break space, as text pasted from a web page may",
}


class StudyDocument(StudySpec):
    """A graspd study file."""

    run: RunSpec | None = None


@dataclass(frozen=True)
class StudyFile:
    path: Path
    spec: StudySpec
    run: RunSpec | None


def load_study(path: str | os.PathLike[str]) -> StudyFile:
    """Raises Invalid with one line that names the file, the key and the cause."""
    path = Path(path)
    document = read_checked(StudyDocument, path)
    spec = StudySpec.model_construct(**{key: getattr(document, key) for key in StudySpec.model_fields})
    if document.run:
        spec.fingerprint = document.run.fingerprint
    return StudyFile(path, spec, document.run)


def study_schema() -> dict[str, Any]:
    """The JSON Schema from which editors complete and check a study file."""
    schema = StudyDocument.model_json_schema()
    del schema["properties"]["fingerprint"]
    schema["properties"]["$schema"] = {"type": "string"}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "graspd study"}


def read_checked(model: type[M], path: Path) -> M:
    data = read_document(path)
    if not isinstance(data, dict):
        raise Invalid(f"{path}: it holds no keys and values in YAML, JSON or TOML; `graspd init` writes a study file")
    data.pop("$schema", None)  # it speaks to the editor
    try:
        return validate(model, data)
    except Invalid as error:
        line = _line_of(path, error.extra["path"])
        raise Invalid(f"{path}{f':{line}' if line else ''}: {error}", **error.extra) from None


def read_document(path: Path) -> Any:
    """The data in a YAML, JSON or TOML file."""
    try:
        with path.open("rb") as file:
            content = file.read(limits.BODY_BYTES + 1)
        if len(content) > limits.BODY_BYTES:
            raise ValueError(f"the file is larger than {limits.BODY_BYTES >> 20} MiB")
        if path.suffix.lower() == ".json":
            return json.loads(content, object_pairs_hook=unique_keys)
        if path.suffix.lower() == ".toml":
            return tomllib.loads(content.decode("utf-8-sig"))
        with warnings.catch_warnings(action="ignore"):
            return YAML(typ="safe", pure=True).load(content)
    except OSError as error:
        raise Invalid(f"{path}: {error.strerror}") from None
    except MarkedYAMLError as error:
        line, cause = error.problem_mark.line, " ".join(str(error.problem).split())[:300]
        text = b"".join(content.splitlines()[line : line + 1])
        cause = next((hint for pattern, hint in _SLIPS.items() if re.search(pattern, text)), cause)
        raise Invalid(f"{path}:{line + 1}: {cause}") from None
    except (YAMLError, ValueError, TypeError) as error:
        raise Invalid(f"{path}: {' '.join(str(error).split())}") from None
    except RecursionError:
        raise Invalid(f"{path}: the data is nested too deeply") from None


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"found duplicate key {key!r}")
        found[key] = value
    return found


def _line_of(path: Path, keys: list[str | int]) -> int | None:
    """JSON is YAML too, so one parser finds lines in both."""
    line = None
    with suppress(YAMLError, StopIteration):
        node = YAML(typ="safe", pure=True).compose(path)
        for key in keys:
            if isinstance(node, MappingNode):
                label, node = next(pair for pair in node.value if pair[0].value == str(key))
            elif isinstance(node, SequenceNode):
                label = node = node.value[key]
            else:
                break
            line = label.start_mark.line + 1
    return line
