"""Tells `val loss` from `train loss` and `test loss`, where a study names the metric as only `loss`."""

import re
from collections import Counter

# In rising order of what a search should go by. LightGBM writes valid_0's l2.
_LABEL = re.compile(r"(?i)\b(?:(train(?:ing)?)|(test(?:ing)?)|(val(?:id(?:ation)?)?|eval|dev))(?:_\d+)?(?:'s)? $")
_LONGEST_LABEL = 20


class Splits:
    """Follows one attempt. A value with no label is always taken."""

    def __init__(self) -> None:
        self.ranks: Counter[str] = Counter()
        """The highest split for which each metric was printed, from 1."""

    def accepts(self, pair: re.Match[str]) -> bool:
        """`pair` has a metric's name as its first group."""
        name, start = pair[1], pair.start()
        label = _LABEL.search(pair.string, max(0, start - _LONGEST_LABEL), start)
        if not (label and label.lastindex):
            return True
        self.ranks[name] = max(self.ranks[name], label.lastindex)
        return label.lastindex == self.ranks[name]
