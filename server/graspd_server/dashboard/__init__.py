"""The dashboard's static files, ready to send."""

import gzip
import hashlib
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

_ROOT = Path(__file__).parent / "static"
# Not `mimetypes`, whose answers differ between systems, while browsers run a module only if it has the right one.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@dataclass(frozen=True)
class Asset:
    path: Path

    @property
    def media_type(self) -> str:
        return _MEDIA_TYPES.get(self.path.suffix, "text/plain")

    @cached_property
    def content(self) -> bytes:
        return self.path.read_bytes()

    @cached_property
    def gzipped(self) -> bytes:
        return gzip.compress(self.content, 5)

    @cached_property
    def etag(self) -> str:
        return f'W/"{hashlib.blake2b(self.content, digest_size=12).hexdigest()}"'


@cache
def assets() -> dict[str, Asset]:
    """By path below static/. Requests pick from this listing and so never name a file themselves."""
    return {path.relative_to(_ROOT).as_posix(): Asset(path) for path in _ROOT.rglob("*") if path.is_file()}
