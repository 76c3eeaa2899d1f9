"""An attempt's output: kept whole in a file, passed on as clean lines, and its end held in memory."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_TAIL_BYTES = 16_384
_LONGEST_LINE = 262_144
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])")
# Everything up to the last space that cannot lie between a name and its value.
_UP_TO_A_GAP = re.compile(rb".*[^\s:=] (?=[^\s:=])", re.DOTALL)


def clean(data: bytes) -> str:
    """Text without colour codes."""
    text = data.decode(errors="replace")
    return _ESCAPES.sub("", text) if "\x1b" in text else text


def as_shown(text: str) -> list[str]:
    """The lines that a terminal would be left showing: of a progress bar, only its last state."""
    return [line.rstrip("\r ").rpartition("\r")[2].expandtabs() for line in text.removesuffix("\n").split("\n")]


class Transcript:
    def __init__(self, path: Path, heading: str, on_text: Callable[[str], None]) -> None:
        self._on_text = on_text
        self._unfinished = [b"", b""]  # each stream's own, so that neither cuts into the other's lines
        self._tail = b""
        self._file = path.open("ab", buffering=0)
        self._log(b"\n" if self._file.tell() else b"")  # the last attempt may have ended in mid-line
        self._log(f"--- {time.strftime('%F %T')} {heading}\n".encode(errors="replace"))

    def write(self, stdout: bytes, stderr: bytes) -> None:
        """Which came first is not known. An error tends to follow the output, and a result the log."""
        self._log(stdout + stderr)
        self._tail = (self._tail + stdout + stderr)[-_TAIL_BYTES:]
        for stream, data in ((1, stderr), (0, stdout)):
            if data:
                self._pass_on(stream, data)

    def _pass_on(self, stream: int, data: bytes) -> None:
        data = self._unfinished[stream] + data
        # A final \r may be the first half of \r\n.
        end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
        if len(data) - end > _LONGEST_LINE:
            gap = _UP_TO_A_GAP.match(data, len(data) - _TAIL_BYTES)
            end = gap.end() if gap else len(data) - _TAIL_BYTES
        self._unfinished[stream] = data[end:]
        if end:
            self._on_text(clean(data[:end]))

    def close(self) -> None:
        # stdout last: a bar left on stderr is older than the final result.
        for data in reversed(self._unfinished):
            if data:
                self._on_text(clean(data))
        self._unfinished = [b"", b""]
        self._file.close()

    @property
    def tail(self) -> str:
        return "\n".join(as_shown(clean(self._tail))).replace("\0", "")

    def _log(self, data: bytes) -> None:
        with suppress(OSError):  # a full disk costs the log, not the trial
            self._file.write(data)
