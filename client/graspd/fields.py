"""Field types shared by the study spec and the wire models."""

import math
import re
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    PlainValidator,
    StrictStr,
    model_validator,
)
from pydantic_core import core_schema

from graspd import limits


class Model(BaseModel):
    """Input from users, where an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", ser_json_inf_nan="strings")

    @model_validator(mode="before")
    @classmethod
    def _one_unknown_key_at_most(cls, data: Any) -> Any:
        """Each would become an error, and a million errors take gigabytes. Collections `fail_fast` likewise."""
        if not isinstance(data, dict) or len(data) <= len(cls.__pydantic_fields__):
            return data
        unknown = next(key for key in data if key not in cls.__pydantic_fields__)
        return {key: data[key] for key in (*cls.__pydantic_fields__, unknown) if key in data}


def _native(value: Any) -> Any:
    """A numpy scalar as Python's own."""
    return value.item() if getattr(value, "shape", None) == () else value


def _whole(value: Any) -> Any:
    value = _native(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _scalar(value: Any) -> Any:
    if isinstance(value, str):
        if len(value) > limits.TEXT_LENGTH or re.search("[\0\ud800-\udfff]", value):
            raise ValueError(f"text must be valid Unicode without NUL, {limits.TEXT_LENGTH} characters at most")
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError("a number must be finite")
    elif isinstance(value, int):
        if abs(value) > limits.INTEGER:
            raise ValueError("an integer must lie within ±2^53")
    elif (native := _native(value)) is not value:
        return _scalar(native)
    elif value is not None:
        raise ValueError("a value must be a number, text, true, false or null; quote it to make it text")
    return value


def _printable(text: str) -> str:
    if not text.isprintable() or text != text.strip():
        raise ValueError("a name must be printable text with no space at either end")
    return text


def _study_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", text, re.ASCII):
        raise ValueError("it must be made of A-Z, a-z, 0-9, '_', '.' and '-', and start with no '.' or '-'")
    return text


def keyword(value: Any) -> Any:
    """Keywords are read in any letter case, and in British spelling."""
    return value.strip().lower().replace("imise", "imize") if isinstance(value, str) else value


_UNITS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
_SPAN = r"(\d++(?:\.\d++)?) *+(ms|s|min|m|h|d) *+"


def seconds(value: Any) -> Any:
    """Read a duration such as `90`, `45s` or `1h30m`."""
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return float(text)
    if not re.fullmatch(f"(?:{_SPAN})+", text):
        raise ValueError("a duration is seconds, or has units such as 45s, 30m, 1h30m or 2d")
    return sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_SPAN, text))


Value = bool | int | float | str | None
# Already checked where it came in; trying each member of the union again would slow every request.
Params = dict[
    str,
    Annotated[
        Value,
        GetPydanticSchema(
            lambda *_: core_schema.any_schema(), lambda *_: {"type": ["boolean", "number", "string", "null"]}
        ),
    ],
]

Scalar = Annotated[Value, PlainValidator(_scalar, json_schema_input_type=Value)]
Flag = Annotated[bool, Field(strict=True)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0)]
Integer = Annotated[int, Field(strict=True, ge=-limits.INTEGER, le=limits.INTEGER), BeforeValidator(_whole)]
Natural = Annotated[int, Field(strict=True, ge=0, le=limits.INTEGER), BeforeValidator(_whole)]
Count = Annotated[int, Field(strict=True, ge=1, le=limits.TRIALS), BeforeValidator(_whole)]
Duration = Annotated[Positive, BeforeValidator(seconds, json_schema_input_type=Positive | str)]
Name = Annotated[StrictStr, Field(min_length=1, max_length=200), AfterValidator(_printable)]
StudyName = Annotated[StrictStr, Field(max_length=100), AfterValidator(_study_name)]
Keyword = BeforeValidator(keyword)
