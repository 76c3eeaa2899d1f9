"""Keeps samplers to one BLAS thread."""

import threading
from functools import cache
from typing import Any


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


one_blas_thread = _OneBlasThread()
