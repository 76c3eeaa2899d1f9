"""How one value is spelt in a table, and read back."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, Literal, cast

from graspd.fields import Value
from graspd.space import identity

Mark = Literal[".", ","]

# With the apostrophe itself among them, dropping one apostrophe always gives the text back.
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠']|[\t\r\n]")
_WORDS: dict[str, Value] = {"true": True, "false": False, "null": None, "none": None}
_TWO_READINGS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_FRACTION = re.compile(r"[-+]?(?:\d*([.,])\d+(?:[eE][-+]?\d+)?|\d{1,3}(?:[.,]\d{3})+(?!\d)([.,])(?!\d{3}$)\d+)")
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,'\s]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.'\s]\d{3})+(,\d*)?"),
}


def guard(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


def decimal_mark(cells: Iterable[str]) -> Mark | None:
    """The mark of the first number that can be read in only one way."""
    for text in cells:
        if (match := _FRACTION.fullmatch(text)) and not _TWO_READINGS.fullmatch(text):
            return "," if "," in match.groups() else "."
    return None


class Numbers:
    """Reads the numbers of one file. `mark` is None if nothing shows it, and `stated` if the user gave it."""

    def __init__(self, mark: Mark | None = ".", *, stated: bool = False) -> None:
        self._mark, self._stated = mark, stated

    def read(self, cell: Any, *, whole: bool = False) -> float:
        """With `whole`, the column holds no fractions, so 1.024 and 1,024 can only be a thousand and more."""
        if not isinstance(cell, str):
            if type(cell) not in (int, float):
                raise ValueError(f"{json.dumps(cell)[:60]} is not a number")
            return cast(float, cell)
        mark = self._mark or "."
        if mark == "." and self._mark:
            try:
                return float(cell)
            except ValueError:
                pass
        text = cell.replace("\N{MINUS SIGN}", "-")
        if (match := _TWO_READINGS.fullmatch(text)) and match[1] != self._mark:
            if not (self._stated or (whole and (self._mark or not text.endswith("000")))):
                raise ValueError(f"{cell} may be a fraction or in thousands; pass --decimal point or --decimal comma")
            text = text.replace(match[1], "")
        elif _GROUPED[mark].fullmatch(text):
            text = re.sub(rf"[^-\d{mark}]", "", text)
        with suppress(ValueError):
            if mark == "." or "." not in text:
                return float(text.replace(mark, "."))
        hint = f"; this file's decimal mark is {mark!r}" if _FRACTION.fullmatch(text) else ""
        raise ValueError(f"{cell[:60]!r} is not a number{hint}")


class Choices:
    """The spellings of a list of values, in which 1, true, "1" and "true" stay apart."""

    def __init__(self, values: Sequence[Value]) -> None:
        self._listed = set(map(identity, values))
        self._whole = not any(isinstance(value, float) and not value.is_integer() for value in values)
        self._spelt = {self.spell(value): value for value in values}
        self._folded: dict[str, list[str]] = {}
        for value in values:
            if isinstance(value, str):
                self._folded.setdefault(value.strip().casefold(), []).append(value)

    def spell(self, value: Value) -> str:
        if not isinstance(value, str):
            return json.dumps(value)
        if not value or value != value.strip() or value[0] == '"' or self._non_text(value, Numbers()):
            return json.dumps(value, ensure_ascii=False)
        return guard(value)

    def read(self, text: str, numbers: Numbers) -> Value:
        """Text that is no spelling of a listed value comes back as it is, for the study to refuse."""
        if text in self._spelt:
            return self._spelt[text]
        found = self._non_text(text, numbers) or self._folded.get(unguard(text).casefold(), [])
        return found[0] if len(found) == 1 else text

    def _non_text(self, text: str, numbers: Numbers) -> list[Value]:
        """The listed number, boolean or null that `text` spells, if there is one."""
        try:
            value = _WORDS[text.lower()] if text.lower() in _WORDS else numbers.read(text, whole=self._whole)
        except ValueError:
            return []
        return [value] if identity(value) in self._listed else []
