"""Tells `val loss` from `train loss` and `test loss`, where a study names the metric as only `loss`."""

import re
from collections import Counter

# In rising order of what a search should go by.
_SPLIT = "(?:(train(?:ing)?)|(test(?:ing)?)|(val(?:id(?:ation)?)?|eval|dev))"
_LABEL = re.compile(rf"(?i)\b{_SPLIT}(?:_\d+)?(?:'s)? $")  # LightGBM writes valid_0's l2
_IN_NAME = re.compile(f"(?i)(?<![a-z]){_SPLIT}(?![a-z])")
_LONGEST_LABEL = 20


class Splits:
    """Follows one attempt. A value is always taken if it has no label, or if its name says the split."""

    def __init__(self) -> None:
        self.ranks: Counter[str] = Counter()
        """The highest split for which each metric was printed, from 1."""

    def accepts(self, pair: re.Match[str]) -> bool:
        """`pair` has a metric's name as its first group."""
        name, start = pair[1], pair.start()
        label = _LABEL.search(pair.string, max(0, start - _LONGEST_LABEL), start)
        if not (label and label.lastindex) or _IN_NAME.search(name):
            return True
        self.ranks[name] = max(self.ranks[name], label.lastindex)
        return label.lastindex == self.ranks[name]
