"""Claims a database for one coordinator, and tells the user's commands where that listens."""

import fcntl
import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from graspd.errors import Invalid
from graspd.owner import Owner, state_directory


def registered_file(key: object) -> Path:
    return state_directory() / f"{hashlib.sha256(str(key).encode()).hexdigest()[:16]}.owner"


class Claim:
    """An exclusive lock on an owner file. The system lifts it when the process ends, however it ends."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.kept_token: str | None = None
        try:
            if path.parent == state_directory():
                path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "r+b", buffering=0)
        except OSError as error:
            raise Invalid(f"cannot write {path}: {error.strerror}") from None
        if os.fstat(self._file.fileno()).st_uid != os.geteuid():
            self._file.close()
            raise Invalid(f"{path} belongs to another user")
        os.fchmod(self._file.fileno(), 0o600)

    def acquire(self) -> bool:
        # Commands that look for an owner hold the lock for a moment.
        for _ in range(5):
            with suppress(BlockingIOError):
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(0.02)
        else:
            return False
        with suppress(ValidationError):
            self.kept_token = Owner.model_validate_json(self._file.read()).token
        return True

    def publish(self, owner: Owner, *, register: bool) -> None:
        """With `register`, the user's commands find it from any directory."""
        self._file.seek(0)
        self._file.write(owner.model_dump_json().encode())
        self._file.truncate()
        os.fsync(self._file.fileno())
        if register and self.path.parent != state_directory():
            with suppress(OSError):  # a container may have no home to write to
                state_directory().mkdir(0o700, parents=True, exist_ok=True)
                registered_file(self.path).symlink_to(self.path)

    def close(self) -> None:
        if not self._file.closed:
            # A forked child shares the lock, and would keep it past a plain close.
            fcntl.flock(self._file, fcntl.LOCK_UN)
            self._file.close()
