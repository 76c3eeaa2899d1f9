"""Which parameter, such as a number of epochs, sets how many steps a trial runs for."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from graspd.wire import Trial

_SLACK = 0.05  # a run's last report may miss its end by this much of its length, or by one step


class RunLength(NamedTuple):
    """A trial runs for `scale` steps per unit of `parameter`."""

    parameter: str
    scale: float = 1

    def of(self, trial: Trial) -> float:
        """0 if the trial's params do not say."""
        value = trial.params.get(self.parameter)
        return self.scale * value if isinstance(value, int | float) and value > 0 else 0

    def is_reached(self, trial: Trial) -> bool:
        length = self.of(trial)
        return length > 0 and abs(length - (trial.step or 0)) <= max(1, _SLACK * length)


def find_run_length(complete: Sequence[Trial]) -> RunLength | None:
    """The one that best accounts for where these trials ended, if it does so for most of them."""
    if not complete:
        return None
    shortest, longest = (pick(complete, key=lambda trial: trial.step or 0) for pick in (min, max))
    guesses = [plain for name in longest.params if (plain := RunLength(name)).of(longest)]
    for plain in guesses.copy():
        scaled = RunLength(plain.parameter, (longest.step or 0) / plain.of(longest))
        # Among runs of one length, some scale would fit any parameter that they agree on.
        if scaled.is_reached(shortest) and scaled.of(shortest) < (1 - 4 * _SLACK) * scaled.of(longest):
            guesses.append(scaled)
    fits = {guess: sum(map(guess.is_reached, complete)) for guess in guesses}
    # A width of 100 is no length if runs of other widths also took 100 steps.
    needed = max(len(complete) // 2 + 1, *Counter(trial.step for trial in complete).values())
    return max((guess for guess in fits if fits[guess] >= needed), key=fits.__getitem__, default=None)
