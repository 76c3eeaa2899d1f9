"""Writes a whole study as an archive, a page at a time, while it goes on running."""

import zlib
from collections.abc import AsyncIterator, Sequence
from functools import partial
from typing import Any

from pydantic_core import to_json

from graspd.errors import Conflict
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
    # These edits rewrite trials, which would then not fit the specs that have been sent.
    if (study.id, study.spec.space, study.spec.constraints) != (began.id, began.spec.space, began.spec.constraints):
        raise Conflict(f"study {study.spec.name} was edited while it was being exported")
    return archive.page(reader, began, part, after)
