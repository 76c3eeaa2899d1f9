"""Numbers as programs print them."""

import re

_POWERS = {"k": "e3", "K": "e3", "M": "e6", "G": "e9", "B": "e9", "D": "e", "d": "e"}  # the last two are Fortran's
_LETTER = re.compile(f"[{''.join(_POWERS)}]")

# None of 1,234, 0,31, 1_000, 0:01:23 and 1.2.3 is read as its first digits.
NUMBER = (
    r"[-+]?(?:(?!\d+[,_:]\d)(?>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+|[dD][-+]\d+|[kKMGB]\b)?)(?!\.\d)"
    r"|(?i:nan|inf(?:inity)?)\b)"
)
_UNIT = re.compile(r" ?([nuµμm]?s|min|[mh](?<! .)|[KkMGT]i?B)(?![^\W\d]|[/=:])")


def unit_after(number: re.Match[str]) -> str | None:
    """The unit of time or of memory that follows a match."""
    found = _UNIT.match(number.string, number.end())
    return found[1] if found else None


def read_number(text: str) -> float:
    """`text` matches NUMBER. A size that is printed as 850K in one trial and as 1.2M in the next must compare."""
    return float(_LETTER.sub(lambda letter: _POWERS[letter[0]], text))
