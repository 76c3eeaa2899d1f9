"""Turns pydantic's errors into one line that names the key and the cause."""

import difflib
import reprlib
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from graspd.errors import Invalid

M = TypeVar("M", bound=BaseModel)
Location = Sequence[str | int]

_PARAMETERS = "{type: float, low: 0, high: 1} or {type: choice, values: [a, b]}"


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
    field = ".".join(str(part) if str(part).isprintable() else ascii(part) for part in path)[:300]
    cause = _cause(model, first)
    return Invalid(f"{field}: {cause}" if field else cause, field=field, path=path)


def _cause(model: type[BaseModel], error: Any) -> str:
    given = error["input"]
    match error["type"]:
        case "extra_forbidden":
            return _unknown_key(model, error["loc"])
        case "invalid_key":
            return "a key must be text; if this is the end of a number, write it with a decimal point, not a comma"
        case "missing":
            return "this key is required"
        case "value_error":
            return str(error["ctx"]["error"])
        case "bool_type":
            return f"write true or false (got {reprlib.repr(given)})"
        case "union_tag_invalid":
            return f"type must be float, int, normal, ordinal or choice, not {reprlib.repr(given['type'])}"
        case "union_tag_not_found" if isinstance(given, dict):
            spacing = ", with a space after each colon" * any(":" in str(key) for key in given)
            return f"it needs a type, as in {_PARAMETERS}{spacing}"
        case "model_attributes_type" | "union_tag_not_found":
            return f"expected keys and values, as in {_PARAMETERS}, got {reprlib.repr(given)}"
        case "model_type" | "dict_type":
            keys = ", ".join(_keys(model, error["loc"]))
            return f"expected keys and values{f' ({keys})' if keys else ''}, got {reprlib.repr(given)}"
    return f"{error['msg'][0].lower()}{error['msg'][1:]} (got {reprlib.repr(given)})"


def _unknown_key(model: type[BaseModel], location: Location) -> str:
    *place, key = location
    keys = _keys(model, place)
    if section := next((each for each in keys if key in _keys(model, [*place, each])), None):
        return f"unknown key; it belongs under {section}"
    if likely := difflib.get_close_matches(str(key).lower(), keys, n=1, cutoff=0.7):
        return f"unknown key; did you mean {likely[0]}?"
    return "unknown key" + (f"; the keys here are {', '.join(keys)}" if keys else "")


def _written_path(location: Location, data: Any, *, missing: bool) -> list[str | int]:
    """The parts of pydantic's location that the user wrote; it adds union tags and expanded short forms."""
    if data is None:  # the caller validated JSON text
        return list(location)
    path = []
    for part in location[:-1] if missing else location:
        if (isinstance(data, dict) and part in data) or (isinstance(data, list) and part in range(len(data))):
            path.append(part)
            data = data[part]  # type: ignore[index]
    return [*path, location[-1]] if missing else path or list(location[-1:])


@cache
def _schema(model: type[BaseModel]) -> dict[str, Any]:
    return model.model_json_schema()


def _keys(model: type[BaseModel], location: Location) -> list[str]:
    """Those that are allowed at pydantic's `location`."""
    root = _schema(model)

    def forms(node: Any) -> Iterator[dict[str, Any]]:
        if isinstance(node, dict) and "$ref" in node:
            yield root["$defs"][node["$ref"].rpartition("/")[2]]
        elif isinstance(node, dict):
            yield node
            yield from (form for each in node.get("anyOf", ()) for form in forms(each))

    def child(node: dict[str, Any], part: str | int) -> Any:
        if tagged := node.get("discriminator", {}).get("mapping", {}).get(part):
            return {"$ref": tagged}
        return node.get("properties", {}).get(part) or node.get("additionalProperties") or node.get("items")

    nodes = list(forms(root))
    for part in location:
        nodes = [form for node in nodes for form in forms(child(node, part))]
    return list(dict.fromkeys(key for node in nodes for key in node.get("properties", ()) if key != "fingerprint"))
