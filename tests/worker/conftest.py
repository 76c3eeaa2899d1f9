import pytest

from tests.worker.support import Command


@pytest.fixture(autouse=True)
def _no_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.delenv("GRASPD_TRIALS_DIR", raising=False)


@pytest.fixture
def start(tmp_path):
    """Starts graspd commands, and kills those that the test leaves running."""
    started = []

    def start(*arguments, **options):
        started.append(Command(tmp_path / f"command-{len(started)}.txt", *arguments, **options))
        return started[-1]

    yield start
    for command in started:
        command.kill()
        command.wait()
