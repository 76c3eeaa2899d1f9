"""`confirm`: reruns the finalists and the baseline at the end of a study, and names the winner."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from statistics import mean

from graspd.wire import Confirmation, Interval, Trial
from graspd_server.lifecycle import status, transitions
from graspd_server.search.confirmation import LEVEL, gain_interval, mean_interval
from graspd_server.store.ledger import Ledger
from graspd_server.store.reader import Reader
from graspd_server.store.records import Reruns, StudyRecord, digest


def start(ledger: Ledger, seen: StudyRecord, likely: Sequence[int]) -> None:
    """`likely` are the trials that a model ranked best, for the study as `seen`."""
    confirm, progress, study = ledger.spec.confirm, ledger.progress, ledger.study
    if not (confirm and study.continues(seen) and status.reruns_are_due(study)):
        return
    finalists = _finalists(ledger, confirm.top, likely)
    points, baseline = dict(finalists), None
    if progress.baseline is not None:
        trial = ledger.trial(progress.baseline)
        baseline = points.setdefault(digest(trial.params), trial).number
    found = ledger.find(points)
    progress.reruns = Reruns(of={}, finalists=[trial.number for trial in finalists.values()], baseline=baseline)
    ledger.revise()
    # Round by round, so that drift in the machines touches every point alike.
    for repeat in range(min(confirm.repeats, status.budget_left(study) // max(1, len(points)))):
        for point, trial in points.items():
            rerun = transitions.create(ledger, trial.params, "confirm", repeat=found[point].trials + repeat)
            progress.reruns.of.setdefault(trial.number, []).append(rerun.number)


def _finalists(ledger: Ledger, top: int, likely: Sequence[int]) -> dict[bytes, Trial]:
    """The point with the lowest loss and then the `likely` ones, among those that may still be handed out.

    Losses from other data or code may all be lower than the study's own, so imports leave one of several places free.
    """

    def may_win(trial: Trial) -> bool:
        return ledger.study.loss(trial) is not None and transitions.misfit(ledger.spec, trial.params) is None

    by_loss = filter(may_win, _best_first(ledger, top))
    fitting = chain(islice(by_loss, 1), filter(may_win, map(ledger.trial, likely)), by_loss)
    finalists: dict[bytes, Trial] = {}
    has_own = False
    for trial in fitting:
        finalists.setdefault(digest(trial.params), trial)
        has_own |= trial.origin != "import"
        if len(finalists) == top:
            break
    if top > 1 and not has_own:
        own = next((trial for trial in fitting if trial.origin != "import"), None)
        if own and digest(own.params) not in finalists:
            finalists.popitem()
            finalists[digest(own.params)] = own
    return finalists


def _best_first(ledger: Ledger, limit: int) -> Iterator[Trial]:
    """An edit can shut out any number of the best trials, and any number can be imports."""
    read = 0
    while True:
        limit *= 10
        best = ledger.best(limit)
        yield from best[read:]
        if (read := len(best)) < limit:
            return


def confirmation(reader: Reader, study: StudyRecord) -> Confirmation | None:
    """None until the reruns are over, and where no finalist has two good ones."""
    plan, sign = study.progress.reruns, study.spec.objective[0].sign
    if plan is None or status.state(study) != "done":
        return None
    trials = {
        each.number: each for each in reader.trials(study.id, [*plan.of, *(n for r in plan.of.values() for n in r)])
    }
    losses, sound, eligible = {}, {}, []
    for number, numbers in plan.of.items():
        reruns = [trials[n] for n in numbers if trials[n].finished_at is not None and not trials[n].is_void]
        losses[number] = [sign * rerun.value for rerun in reruns if rerun.value is not None]
        sound[number] = [bool(rerun.feasible) for rerun in reruns]
        reliable = len(losses[number]) > 1 and 2 * sum(sound[number]) > len(reruns)
        if number in plan.finalists and reliable and study.loss(trials[number]) is not None:
            eligible.append(number)
    if not eligible:
        return None
    winner, count = min(eligible, key=lambda number: mean(losses[number])), len(plan.finalists)
    gain = None
    if winner == plan.baseline:
        gain = Interval(mean=0, low=0, high=0)
    elif plan.baseline is not None and len(losses[plan.baseline]) > 1:
        gain = gain_interval(losses[winner], losses[plan.baseline], count)
    identical = len(set(losses[winner])) == 1
    return Confirmation(
        winner=winner,
        params=trials[winner].params,
        reruns=len(sound[winner]),
        unsound=sound[winner].count(False),
        identical=identical,
        level=LEVEL,
        value=mean_interval([sign * loss for loss in losses[winner]], count),
        gain=gain,
        within_noise=gain.low <= 0 <= gain.high if gain and not identical else None,
    )
