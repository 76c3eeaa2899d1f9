"""A study's history in memory, caught up by reading only the trials that changed."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Executor
from contextlib import asynccontextmanager
from functools import cache
from typing import Any, TypeVar

from graspd.wire import Trial
from graspd_server.search import Search
from graspd_server.store.database import Database
from graspd_server.store.reader import Cursor, Reader
from graspd_server.store.records import StudyRecord

T = TypeVar("T")

_PAGE = 2_000


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  its BLAS has to be loaded to be found
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _OneBlasThread:
    """Limits BLAS while any sampler runs, and only then: under `minimize`, the user's training shares the process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._before = [library.num_threads for library in _blas().lib_controllers]
                for library in _blas().lib_controllers:
                    library.set_num_threads(1)

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                for library, threads in zip(_blas().lib_controllers, self._before, strict=True):
                    library.set_num_threads(threads)


_one_blas_thread = _OneBlasThread()


class Mirror:
    _study: StudyRecord | None
    _search: Search | None
    _cursor: Cursor
    _unobserved: list[str]

    def __init__(self, name: str, database: Database, samplers: Executor) -> None:
        self._name, self._database, self._samplers = name, database, samplers
        self._lock = asyncio.Lock()
        self._forget()

    @asynccontextmanager
    async def current(self) -> AsyncIterator[StudyRecord]:
        """The study as it is now. Inside the block, `run` has the search to itself."""
        async with self._lock:
            while True:
                study, changed = await self._database.read(self._read_changes)
                if not self._is_of(study):
                    self._forget()
                self._study = study
                if changed:
                    last = Trial.model_validate_json(changed[-1])
                    self._cursor = Cursor(last.revision, last.number)
                    self._unobserved += changed
                if len(self._unobserved) >= _PAGE:
                    await self.run(lambda search: None)
                if len(changed) < _PAGE:
                    break
            yield study

    async def run(self, work: Callable[[Search], T]) -> T:
        """Off the event loop and outside any transaction."""
        running = asyncio.get_running_loop().run_in_executor(self._samplers, self._run, work)
        try:
            return await asyncio.shield(running)
        except BaseException:
            await asyncio.wait([running])  # the thread must not outlive the lock
            self._forget()
            raise

    def _forget(self) -> None:
        self._study, self._search, self._cursor, self._unobserved = None, None, Cursor(), []

    def _is_of(self, study: StudyRecord) -> bool:
        return self._study is not None and (self._study.id, self._study.version) == (study.id, study.version)

    def _read_changes(self, reader: Reader) -> tuple[StudyRecord, Sequence[str]]:
        study = reader.study(self._name)
        # A revision below ours means a restored backup.
        if self._study and study.revision < self._study.revision:
            self._study = None
        return study, reader.changes(study.id, self._cursor if self._is_of(study) else Cursor(), _PAGE)

    def _run(self, work: Callable[[Search], T]) -> T:
        if self._study is None:
            raise RuntimeError("run() is for use inside current()")
        with _one_blas_thread:
            if self._search is None:
                self._search = Search(self._study.spec, self._study.progress.seed)
            documents, self._unobserved = self._unobserved, []
            self._search.observe([Trial.model_validate_json(document) for document in documents])
            return work(self._search)
