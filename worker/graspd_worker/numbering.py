"""Works out which step a printed metric belongs to."""

import math
import re
from decimal import Decimal

from graspd import limits

# Not part of a longer name, such as train/loss or best_loss.
WORD_START = r"(?<![\w/.@-])"
_COUNT = r"(\d{1,15}(?:\.\d+)?)(?![\w.]*\w)"
_EPOCH, _STEP = (
    re.compile(rf"""{WORD_START}(?:{words})["']?[ \t=:#\[]+["']?{_COUNT}""", re.IGNORECASE)
    for words in ("epoch", "step|global_step|iter|iteration")
)
# Hugging Face's Trainer: 'epoch': 1.0 or 'epoch': '1'. It often evaluates many times in a run of one epoch.
_PART_EPOCH = re.compile(rf"'epoch': (?:'|(?=\d+\.)){_COUNT}")
_HEADING = re.compile(r"\W*epoch[ \t:#\[]+(\d{1,15})\b", re.IGNORECASE)


class Numbering:
    def __init__(self) -> None:
        self.step = 0
        self._heading = -1
        self._numbered = False

    def note_heading(self, line: str) -> None:
        if heading := _HEADING.match(line):
            self._heading = int(heading[1])

    def starts_epoch(self, line: str) -> bool:
        epoch = _EPOCH.search(line)
        return (float(epoch[1]) if epoch else self._heading) > self.step

    def move_to(self, given: float | None) -> bool:
        if given is None or not 0 <= given <= limits.INTEGER:
            return False
        self.step, self._numbered = math.ceil(given), True
        return True

    def advance(self, line: str, *, is_bar: bool) -> bool:
        """For a line that has the objective. False if it is a summary after numbered lines, and so no step."""
        if self.move_to(_number_on(line)):
            return True
        if self._heading > self.step:
            self.step = self._heading
        elif self._numbered:
            return False
        elif not is_bar or self._heading < 0:  # how often a bar is drawn within an epoch depends on the clock
            self.step += 1
        return True


def _number_on(line: str) -> float | None:
    if found := _PART_EPOCH.search(line):
        return float(Decimal(found[1]) * 100)
    found = _EPOCH.search(line) or _STEP.search(line)
    return float(found[1]) if found else None
