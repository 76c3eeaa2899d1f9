"""Keeps samplers from crowding out the rest of the process."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Executor
from functools import cache
from typing import Any, TypeVar

from graspd_server.store.database import Database

T = TypeVar("T")

_TURN_SECONDS = 0.1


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


class Samplers:
    """Runs samplers in threads, one at a time unless one is slow, and lets commits pass between them.

    Side by side they would gain nothing under the interpreter lock, and each would slow every statement of a commit.
    """

    def __init__(self, executor: Executor, database: Database) -> None:
        self._executor, self._database = executor, database
        self._turn = asyncio.Lock()

    async def run(self, work: Callable[[], T]) -> T:
        def limited() -> T:
            with _one_blas_thread:
                return work()

        crowded = self._turn.locked()
        async with self._turn:
            if crowded and self._database.committing:
                await asyncio.wait([self._database.committing], timeout=_TURN_SECONDS)
            running = asyncio.get_running_loop().run_in_executor(self._executor, limited)
            await asyncio.wait([running], timeout=_TURN_SECONDS)
        return await running
