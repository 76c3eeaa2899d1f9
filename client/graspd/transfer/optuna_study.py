"""What an import needs of an Optuna study, whichever storage it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from optuna.distributions import BaseDistribution, check_distribution_compatibility, json_to_distribution

from graspd.errors import NotFound
from graspd.fields import Params


@dataclass(slots=True)
class OptunaTrial:
    """What an import needs of a FrozenTrial. Its times are Unix seconds."""

    number: int
    state: str
    started: float | None
    finished: float | None
    params: Params = field(default_factory=dict)
    values: list[float] = field(default_factory=list)
    curve: dict[int, float] = field(default_factory=dict)
    user_attrs: dict[str, Any] = field(default_factory=dict)
    constraints: dict[str, float] = field(default_factory=dict)

    def take_system_attribute(self, key: str, value: Any) -> None:
        """A sampler's `constraints_func` leaves one list, and `set_constraint` a key each."""
        if key == "constraints":
            self.constraints |= {f"constraint_{index}": each for index, each in enumerate(value or ())}
        elif key.startswith("constraints:"):
            self.constraints[key.replace("constraints:", "constraint_", 1)] = value


@dataclass
class OptunaStudy:
    name: str
    goals: list[str]
    metric_names: list[str] | None = None
    trials: list[OptunaTrial] = field(default_factory=list)
    _ranges: dict[tuple[str, str], tuple[str, BaseDistribution]] = field(default_factory=dict)

    @property
    def distributions(self) -> list[tuple[str, BaseDistribution]]:
        """Each parameter with each of its ranges once, in the order in which trials met them."""
        return list(dict.fromkeys(self._ranges.values()))

    def take_param(self, trial: OptunaTrial, name: str, stored: float, distribution: str) -> None:
        """Optuna parses the distribution's JSON anew for each value, which is most of its loading time."""
        if (known := self._ranges.get((name, distribution))) is None:
            known = self._ranges[name, distribution] = name, json_to_distribution(distribution)
        trial.params[known[0]] = known[1].to_external_repr(stored)  # one copy of each name for all trials

    def admits(self, name: str, distribution: str) -> bool:
        """Optuna refuses a parameter whose kind differs from its first."""
        if (name, distribution) in self._ranges:
            return True
        new = json_to_distribution(distribution)
        try:
            check_distribution_compatibility(next((old for of, old in self._ranges.values() if of == name), new), new)
        except ValueError:
            return False
        return True


def choose(names: Sequence[str], name: str | None) -> str:
    if name not in names and (name or len(names) != 1):
        raise NotFound(f"choose with --optuna-study among: {', '.join(names[:50])}" if names else "it holds no study")
    return name or names[0]
