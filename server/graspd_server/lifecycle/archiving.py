"""Writes a whole study as an archive, a page at a time, while it goes on running."""

import zlib
from collections.abc import AsyncIterator, Sequence
from functools import partial
from typing import Any

from pydantic_core import from_json, to_json

from graspd.errors import Conflict
from graspd.spec import StudySpec
from graspd.wire import Trial
from graspd_server.lifecycle import transitions
from graspd_server.lifecycle.coordinator import Coordinator
from graspd_server.store import archive
from graspd_server.store.reader import Reader
from graspd_server.store.records import StudyRecord

_GZIP = 16 + zlib.MAX_WBITS


async def pack(coordinator: Coordinator, name: str) -> AsyncIterator[bytes]:
    """Raises NotFound before the first byte. It holds the trials that exist now, each as it is when it is read."""
    study, head = await coordinator.read(name, _head)

    async def chunks() -> AsyncIterator[bytes]:
        gzip = zlib.compressobj(level=3, wbits=_GZIP)
        yield gzip.compress(head + b"\n")
        for part in archive.PARTS:
            after: Sequence[Any] = ()
            while True:
                lines, after = await coordinator.read(name, partial(_page, began=study, part=part, after=after))
                if not lines:
                    break
                yield await coordinator.compute(partial(gzip.compress, "\n".join([*lines, ""]).encode()))
        yield gzip.compress(b'{"end":true}\n') + gzip.flush()

    return chunks()


def _head(reader: Reader, study: StudyRecord) -> tuple[StudyRecord, bytes]:
    specs = reader.spec_versions(study.id)[: study.version + 1]
    head = {"format": "graspd-archive", "version": 1, "revision": study.revision, "progress": study.progress}
    return study, to_json({**head, "specs": specs})


def _page(
    reader: Reader, study: StudyRecord, began: StudyRecord, part: archive.Part, after: Sequence[Any]
) -> tuple[list[str], Sequence[Any]]:
    if study.id != began.id:
        raise Conflict(f"study {study.spec.name} was deleted while it was being exported")
    lines, last = archive.page(reader, began, part, after)
    if part is archive.TRIALS and study.version != began.version:
        lines = [_as_under(began.spec, line) for line in lines]
    return lines, last


def _as_under(spec: StudySpec, line: str) -> str:
    """Undo what a later edit did to a trial, so that it fits the specs that have been sent."""
    trial = Trial.model_validate(from_json(line)["trial"])
    trial.params = {name: value for name, value in trial.params.items() if name in spec.space}
    if trial.state == "complete":
        if None in map(trial.metrics.get, spec.needed_metrics):
            raise Conflict(f"a constraint of study {spec.name} was dropped while it was being exported")
        trial.feasible = transitions.is_feasible(spec, trial.metrics)
    return to_json({"trial": trial}).decode()
