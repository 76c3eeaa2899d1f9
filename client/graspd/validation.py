"""Turns pydantic's errors into one line that names the key and the cause."""

import difflib
import reprlib
from collections.abc import Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from graspd.errors import Invalid

M = TypeVar("M", bound=BaseModel)


def validate(model: type[M], data: Any) -> M:
    """Raises Invalid, with the key at fault as `field` and as a list in `path`."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise explain(model, error.errors(include_url=False), data) from None


def explain(model: type[BaseModel], errors: Sequence[Any], data: Any) -> Invalid:
    # A misspelt key is also a missing one, and the spelling is the cause.
    first = next((each for each in errors if each["type"] in ("extra_forbidden", "invalid_key")), errors[0])
    path = _written_path(first["loc"], data, missing=first["type"] == "missing")
    if first["type"] == "extra_forbidden":
        likely = difflib.get_close_matches(str(path[-1]).lower(), _keys(model) - {path[-1]}, n=1, cutoff=0.7)
        cause = "unknown key" + (f"; did you mean {likely[0]}?" if likely else "")
    elif first["type"] == "missing":
        cause = "this key is required"
    elif first["type"] == "value_error":
        cause = str(first["ctx"]["error"])
    elif first["type"].startswith("union_tag") and isinstance(first["input"], dict):
        given = first["input"].get("type")
        cause = "type must be float, int, normal, ordinal or choice" + (f", not {reprlib.repr(given)}" if given else "")
    elif first["type"] in ("model_type", "model_attributes_type", "dict_type", "union_tag_not_found"):
        cause = f"expected keys and values, got {reprlib.repr(first['input'])}"
    else:
        cause = f"{first['msg'][0].lower()}{first['msg'][1:]} (got {reprlib.repr(first['input'])})"
    field = ".".join(str(part) if str(part).isprintable() else ascii(part) for part in path)[:300]
    return Invalid(f"{field}: {cause}" if field else cause, field=field, path=path)


def _written_path(location: Sequence[str | int], data: Any, *, missing: bool) -> list[str | int]:
    """The parts of pydantic's location that the user wrote; it adds union tags and expanded short forms."""
    path = []
    for part in location[:-1] if missing else location:
        if (isinstance(data, dict) and part in data) or (isinstance(data, list) and part in range(len(data))):
            path.append(part)
            data = data[part]  # type: ignore[index]
    return [*path, location[-1]] if missing else path or list(location[-1:])


def _keys(model: type[BaseModel]) -> set[str]:
    schema = model.model_json_schema()
    return {key for part in (schema, *schema.get("$defs", {}).values()) for key in part.get("properties", {})}
