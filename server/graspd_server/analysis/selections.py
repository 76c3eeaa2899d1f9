"""Which trials each chart shows, so that a reply stays small however large the study is."""

from typing import NamedTuple

import numpy as np

from graspd.analysis import Record
from graspd_server.analysis.table import Table, thin
from graspd_server.search.arrays import Indices

# So few changes are sent whole, so that each new trial of a large, slow study appears.
_FEW_CHANGES = 50
# Values of params in one history, which bounds its size in a large space.
_VALUES, _FEWEST_POINTS = 12_000, 100


class Thinned(NamedTuple):
    total: int
    numbers: Indices
    best: list[Record] | None


def history(table: Table, limit: int, since: int) -> Thinned:
    """Finished trials. Thinning keeps the records, the best trials and the reruns, and samples the rest."""
    limit = min(limit, max(_FEWEST_POINTS, _VALUES // table.encoding.dimension))
    finished, best = np.flatnonzero(table.finished), table.best()
    if len(finished) > limit:
        losses = table.losses[best]
        ends = best[[losses.argmax(), losses.argmin()]] if len(best) else best
        best = np.union1d(thin(best, limit // 2 - 2), ends)
    changed = table["revision"] > since
    if since < 0 or np.count_nonzero(changed) > _FEW_CHANGES:
        kept = finished
        if len(finished) > limit:
            reruns = thin(np.flatnonzero(table.has("origin", "confirm") & table.finished), limit // 10)
            kept = np.unique(np.concatenate([best, table.top(limit // 10), reruns]))
            kept = np.union1d(kept, thin(finished, limit - len(kept)))
    else:
        kept = np.flatnonzero(changed & table.finished)
    numbers = kept[changed[kept]]
    is_reworked = since >= 0 and table.reworked_at > since
    if is_reworked:  # the caller may hold these as they were, and lack the trials that have taken their place
        numbers = np.unique(np.concatenate([numbers, best, thin(np.flatnonzero(changed & table.reworked), limit)]))
    records = [Record(number=n, value=value) for n, value in zip(best.tolist(), table.metrics[best, 0], strict=True)]
    return Thinned(len(finished), numbers, records if since < 0 or is_reworked or changed[best].any() else None)


def timeline(table: Table, limit: int) -> Indices:
    """The trials that are running, and then those that started last."""
    numbers = np.flatnonzero(~np.isnan(table["started_at"]))
    urgency = np.where(table.has("state", "running"), np.inf, table["started_at"])[numbers]
    return numbers if len(numbers) <= limit else np.sort(numbers[np.argpartition(urgency, -limit)[-limit:]])


def phases(table: Table, limit: int) -> Indices:
    """A sample of the trials with a sampler's note, with those at which the phase changed and the latest."""
    numbers = np.flatnonzero(~np.isnan(table["phase"]))
    if len(numbers) <= limit:
        return numbers
    turns = numbers[np.diff(table["phase"][numbers], prepend=-1) != 0]
    kept = np.union1d(thin(turns, limit // 2), numbers[-1:])
    return np.union1d(kept, thin(numbers, limit - len(kept)))


def curves(table: Table, limit: int) -> Indices:
    """Of the trials that reported steps: the best, the running, and a sample of the rest."""
    reported = ~np.isnan(table["step"])
    top = table.top(limit // 5)
    kept = np.union1d(top[reported[top]], np.flatnonzero(reported & table.has("state", "running"))[-(limit // 3) :])
    reported[kept] = False
    return np.union1d(kept, thin(np.flatnonzero(reported), limit - len(kept)))
