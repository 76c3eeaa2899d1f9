"""The private file in which a coordinator says where it listens, and how the user's own commands find it.

The coordinator holds a lock on the file for as long as it lives. Commands send only its `session` secret,
and only while that lock is held, so a stranger who later takes the port learns nothing.
"""

import fcntl
import os
import socket
from pathlib import Path

import httpx
from pydantic import ValidationError

from graspd.errors import Unavailable
from graspd.wire import Reply

DEFAULT_DB = "graspd.db"
LOOPBACK = ("127.0.0.1", "localhost", "::1")


class Owner(Reply):
    host: str
    pid: int
    url: str
    local_url: str
    session: str
    token: str | None = None
    """The token that the coordinator made, kept for its next start."""
    accepts_token: bool = True

    @property
    def url_from_here(self) -> str | None:
        """None if it listens only on another host's loopback."""
        if self.host == socket.gethostname():
            return self.local_url
        return None if httpx.URL(self.url).host in LOOPBACK else self.url


def state_directory() -> Path:
    """Holds a link to the owner file of each coordinator that the user has started."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "graspd"


def owner_file(database: Path) -> Path:
    return Path(f"{database.resolve()}.owner")


def live_owner(path: Path) -> Owner | None:
    try:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_uid != os.geteuid():
                return None
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return Owner.model_validate_json(file.read())
    except (OSError, ValidationError):
        pass
    return None


def find_owner_file(url: str | None) -> Path | None:
    """The live coordinator at `url`; with no URL, the one on ./graspd.db, or else the user's only one."""
    here = owner_file(Path(DEFAULT_DB))
    found = {}
    for path in (here, *state_directory().glob("*.owner")):
        owner = live_owner(path)
        if owner and owner.url_from_here and (url is None or _address(url) in (owner.url, owner.url_from_here)):
            if path == here:
                return path
            found[path.resolve()] = owner.url
    if len(found) > 1:
        raise Unavailable(f"several coordinators are running; set GRASPD_URL to one of {', '.join(found.values())}")
    return next(iter(found), None)


def _address(url: str) -> str:
    return url.rstrip("/").replace("//localhost", "//127.0.0.1")
