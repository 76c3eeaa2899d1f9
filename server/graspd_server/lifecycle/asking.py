"""Hands out trials: queued ones first, then the sampler's suggestions, within the budget."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

from graspd.fields import Params
from graspd.wire import Ask, AskReply, Assignment, Trial
from graspd_server.lifecycle import health, status, transitions
from graspd_server.search import Suggestion
from graspd_server.store.ledger import Ledger
from graspd_server.store.records import StudyRecord, digest


@dataclass(slots=True)
class Request:
    ask: Ask
    key: str | None = None


@dataclass(slots=True)
class Offer:
    """Suggestions made outside the lock, for the study as it was then."""

    study: StudyRecord
    suggestions: list[Suggestion] = field(default_factory=list)
    exhausted: bool = False
    disputes_imports: bool = False


def suggestions_wanted(study: StudyRecord, requests: Sequence[Request]) -> int:
    asked = sum(request.ask.count for request in requests)
    return max(0, min(asked, status.available(study)) - study.progress.counts.queued)


def needs_baseline(study: StudyRecord) -> bool:
    return study.spec.has_baseline and study.progress.baseline is None and status.room(study) > 0


def queue_baseline(ledger: Ledger, seen: StudyRecord, params: Params) -> None:
    if _is_current(ledger, seen) and needs_baseline(ledger.study):
        found = ledger.find([digest(params)]).get(digest(params))
        trial = ledger.trial(found.first) if found else None
        if trial is None or (trial.origin == "import" and trial.excluded):
            trial = transitions.create(ledger, params, "default", repeat=found.trials if found else 0)
        ledger.progress.baseline = trial.number
        ledger.revise()


def hand_out(ledger: Ledger, requests: Sequence[Request], offer: Offer) -> list[AskReply | None]:
    """A reply to each request, or None where the offer fell short and the sampler has to go again."""
    if offer.disputes_imports:
        _rule_out_imports(ledger, offer.study)
    earlier = ledger.asks({request.key for request in requests if request.key})
    ledger.preload_workers({request.ask.worker for request in requests if request.ask.worker})
    supply = chain(_queued(ledger, page=sum(request.ask.count for request in requests)), _suggested(ledger, offer))
    replies = []
    for request in requests:
        if request.key in earlier:
            given = [(ledger.trial(number), attempt) for number, attempt in earlier[request.key]]
        elif barred := health.admit(ledger, request.ask):
            replies.append(barred)
            continue
        else:
            given = []
            for trial in islice(supply, min(request.ask.count, status.available(ledger.study))):
                transitions.start_attempt(ledger, trial, request.ask)
                given.append((trial, trial.attempts[-1].id))
            if given and request.key:
                earlier[request.key] = [(trial.number, attempt) for trial, attempt in given]
                ledger.save_ask(request.key, earlier[request.key])
        trials = [Assignment(number=t.number, attempt=attempt, params=t.params, seed=t.seed) for t, attempt in given]
        replies.append(AskReply(status="ok", trials=trials))
    return [reply if reply.reason or reply.trials else _empty_handed(ledger) for reply in replies]


def _rule_out_imports(ledger: Ledger, seen: StudyRecord) -> None:
    """Results from other data or code must not pass for this study's best, or for a part of its front."""
    progress = ledger.progress
    is_stale = not _is_current(ledger, seen) or progress.next_number != seen.progress.next_number
    if is_stale or progress.imports_ruled_out or progress.best is None:
        return
    if len(ledger.spec.objective) == 1 and ledger.trial(progress.best).origin != "import":
        return
    for trial in ledger.scan():
        if trial.origin == "import" and not trial.excluded:
            trial.excluded = True
            ledger.save(trial)
            if trial.number == progress.baseline:
                progress.baseline = None
    progress.imports_ruled_out = True
    transitions.find_best(ledger)


def _empty_handed(ledger: Ledger) -> AskReply | None:
    return None if status.has_work(ledger.study) else status.refusal(ledger.study)


def _is_current(ledger: Ledger, seen: StudyRecord) -> bool:
    return (ledger.study.id, ledger.study.version) == (seen.id, seen.version)


def _queued(ledger: Ledger, page: int) -> Iterator[Trial]:
    progress = ledger.progress
    if not progress.counts.queued:
        return
    baseline = [] if progress.baseline is None else [ledger.trial(progress.baseline)]
    for trial in chain(baseline, ledger.scan("queued", page)):
        if trial.state != "queued":
            continue
        if reason := transitions.misfit(ledger.spec, trial.params):
            transitions.move(ledger, trial, "cancelled", error=f"it no longer fits the study: {reason}")
        else:
            yield trial


def _suggested(ledger: Ledger, offer: Offer) -> Iterator[Trial]:
    if not _is_current(ledger, offer.study):
        return
    suggestions = [(digest(each.params), each) for each in offer.suggestions]
    # Trials added meanwhile may be the same points, drawn by another replica.
    raced = ledger.progress.next_number != offer.study.progress.next_number
    # Otherwise a point can only be that of an import which the search has set aside.
    taken = ledger.find([point for point, _ in suggestions]) if raced or ledger.progress.uneven else {}
    if raced:
        suggestions = [(point, each) for point, each in suggestions if point not in taken]
    for position, (point, each) in enumerate(suggestions, 1):
        if not status.room(ledger.study):
            return
        repeat = taken[point].trials if point in taken else 0
        trial = transitions.create(ledger, each.params, each.origin, point=point, note=each.note, repeat=repeat)
        ledger.progress.exhausted = offer.exhausted and position == len(suggestions)
        yield trial
    if offer.exhausted:
        ledger.progress.exhausted = True
        ledger.revise()
