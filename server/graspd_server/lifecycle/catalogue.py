"""Lists the studies. Describing one takes a millisecond, so those who poll ask only for the recent ones."""

import heapq
from contextlib import suppress
from functools import partial

from graspd.errors import NotFound
from graspd.wire import StudyInfo, StudyList
from graspd_server.lifecycle.coordinator import Coordinator
from graspd_server.lifecycle.operation import describe
from graspd_server.store.reader import Reader
from graspd_server.store.records import Progress

# On SQLite, writes wait for a read.
_STUDIES_PER_READ = 10


async def list_studies(coordinator: Coordinator, search: str = "", recent: int | None = None) -> StudyList:
    database = coordinator.database
    stored = await database.read(Reader.progress_by_name)
    found = {name: progress for name, progress in stored.items() if search.lower() in name.lower()}
    names = sorted(found if recent is None else await coordinator.compute(partial(_active, found, recent)))
    studies = []
    for start in range(0, len(names), _STUDIES_PER_READ):
        studies += await database.read(partial(_describe_all, names=names[start : start + _STUDIES_PER_READ]))
    return StudyList(studies=studies, total=len(found))


def _active(stored: dict[str, str], count: int) -> set[str]:
    """The `count` studies that were created or had a result last, and all that have a trial running."""
    changed_at, running = {}, set()
    for name, document in stored.items():
        progress = Progress.model_validate_json(document)
        changed_at[name] = max(progress.created_at, progress.progressed_at or 0)
        if progress.counts.running:
            running.add(name)
    return running.union(heapq.nlargest(count, changed_at, key=changed_at.__getitem__))


def _describe_all(reader: Reader, names: list[str]) -> list[StudyInfo]:
    found = []
    for name in names:
        with suppress(NotFound):  # deleted meanwhile
            found.append(describe(reader, reader.study(name)))
    return found
