"""Text for terminals, and JSON for programs."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import BaseModel


def printable(text: str) -> str:
    """One line, in which users' text cannot steer the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, str):
        return printable(value)
    return str(value) if type(value) is int else json.dumps(value)


def pairs(values: Mapping[str, Any]) -> str:
    return " ".join(f"{printable(name)}={cell(value)}" for name, value in values.items())


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(max(0, seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d{hours:02}h"
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{seconds:02}s" if minutes else f"{seconds}s"


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    lines = [tuple(map(cell, row)) for row in chain([header], rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))


def print_json(data: "BaseModel | Iterable[BaseModel]") -> None:
    from pydantic import BaseModel

    if isinstance(data, BaseModel):
        print(data.model_dump_json(indent=2))
        return
    print("[", end="")
    for index, item in enumerate(data):
        print("," if index else "", item.model_dump_json(), sep="\n", end="")
    print("\n]")
