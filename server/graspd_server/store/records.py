"""A study as it is stored."""

import hashlib
import json
from dataclasses import dataclass

from pydantic import BaseModel, Field, PositiveInt

from graspd.fields import Params
from graspd.spec import StudySpec
from graspd.wire import Counts, DoneReason, PauseReason, Trial


class Reruns(BaseModel):
    """The trials that `confirm` queued, under the number of the trial that each repeats."""

    of: dict[int, list[int]]
    finalists: list[int]
    baseline: int | None


class Pace(BaseModel):
    """When one trial, as a rule the first, began to report, and those of its params that may be a batch size."""

    first_step: PositiveInt
    sizes: dict[str, PositiveInt]
    votes: dict[str, int] = Field(default_factory=dict)
    """How many later trials bear one of `sizes` out, less those that do not."""


class Progress(BaseModel):
    """Running totals, so that no request has to read a whole study."""

    seed: int
    created_at: float
    counts: Counts = Field(default_factory=Counts)
    next_number: int = 0
    spent: int = 0
    successes: int = 0
    failures: int = 0
    """Like `successes`, of trials run here, not imported or lost."""
    progressed_at: float | None = None

    best: int | None = None
    best_loss: float | None = None
    since_best: int = 0
    baseline: int | None = None
    furthest_step: int = 0
    length_known: bool = False
    """Whether a trial that reported steps has completed."""
    pace: Pace | None = None
    reruns: Reruns | None = None

    paused: PauseReason | None = None
    second_chances: int = 0
    suspects: dict[str, int] = Field(default_factory=dict)
    """Workers that have only ever failed, and how often."""
    stopped_by: DoneReason | None = None
    exhausted: bool = False
    uneven: bool = False
    """Whether some trials were imported, or chosen for an earlier space."""
    imports_ruled_out: bool = False
    """Whether the coordinator has excluded the imports, since the latest one. It does so once, so a restore lasts."""

    elapsed: float = 0
    elapsed_at: float = 0
    leased_until: float = 0
    unleased: int = 0


@dataclass
class StudyRecord:
    id: int
    spec: StudySpec
    version: int
    revision: int
    progress: Progress
    now: float
    """When it was read, on the one clock that times leases."""

    def continues(self, earlier: "StudyRecord") -> bool:
        """Whether trials that were read under `earlier` still mean the same, as after an edit of the budget."""
        if self.id != earlier.id or self.revision < earlier.revision:  # a lower one means a restored backup
            return False
        return self.version == earlier.version or _meaning(self.spec) == _meaning(earlier.spec)

    def loss(self, trial: Trial) -> float | None:
        """None unless the trial may be the best. Reruns may not: the best of them would again be the luckiest."""
        if trial.value is None or trial.excluded or not trial.feasible or trial.origin == "confirm":
            return None
        return self.spec.objective[0].sign * trial.value


def _meaning(spec: StudySpec) -> str:
    return spec.model_dump_json(include={"space", "require", "objective", "constraints"})  # as text, true is not 1


# pydantic's JSON is quicker, but digests are stored, and it does not promise to keep its spelling of floats.
_canonical = json.JSONEncoder(sort_keys=True, check_circular=False).encode


def digest(params: Params) -> bytes:
    return hashlib.blake2b(_canonical(params).encode(), digest_size=16).digest()
