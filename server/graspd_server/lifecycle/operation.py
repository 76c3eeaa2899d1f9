"""What surrounds every change to a study, and how a study is described."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from graspd.wire import StudyInfo
from graspd_server.lifecycle import confirming, status
from graspd_server.store.database import Database
from graspd_server.store.ledger import Ledger
from graspd_server.store.reader import Reader
from graspd_server.store.records import StudyRecord

T = TypeVar("T")


def write(
    database: Database, name: str, change: Callable[[Ledger], T], trial: int | None = None, *, brief: bool = False
) -> asyncio.Future[T]:
    def settled(ledger: Ledger) -> T:
        if status.advance(ledger.study):
            ledger.revise()
        result = change(ledger)
        status.apply_stop_rules(ledger.study)
        return result

    return database.write(name, settled, trial=trial, brief=brief or trial is not None)


def describe(reader: Reader, study: StudyRecord) -> StudyInfo:
    status.advance(study)
    progress, state = study.progress, status.state(study)
    confirmation = confirming.confirmation(reader, study)
    best = confirmation.winner if confirmation else progress.best
    return StudyInfo(
        name=study.spec.name,
        id=f"{study.id:016x}",
        spec=study.spec,
        state=state,
        reason=status.done_reason(study) if state == "done" else progress.paused,
        counts=progress.counts,
        spent=progress.spent,
        best=None if best is None or len(study.spec.objective) > 1 else reader.trial(study.id, best),
        confirmation=confirmation,
        revision=study.revision,
        elapsed=progress.elapsed,
        created_at=progress.created_at,
        progressed_at=progress.progressed_at,
        now=study.now,
    )
