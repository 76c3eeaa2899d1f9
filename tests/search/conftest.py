import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="module")
def _one_thread():
    """As in the coordinator. On a busy machine, BLAS threads that wait for each other are many times slower."""
    with threadpool_limits(1):
        yield
