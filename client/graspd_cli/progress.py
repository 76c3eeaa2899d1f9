"""What `run` and `worker` print as trials end."""

import shutil
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING

from graspd.errors import GraspdError
from graspd_cli import summary
from graspd_cli.output import duration, pairs, printable

if TYPE_CHECKING:
    from graspd import Study
    from graspd.wire import StudyInfo
    from graspd_worker.lease import Lease

_TAILS_SHOWN = 2  # the failures after these get one line each
_STOPS = {
    "early_stopping": "stopped early",
    "cancelled": "was cancelled",
    "deleted": "was deleted with its study",
    "unheard": "could not be reported",
}


def indented(log: str, lines: int = 15) -> list[str]:
    return [f"  | {printable(line[-500:])}" for line in log.splitlines()[-lines:]]


class Journal:
    """A line for each attempt."""

    def __init__(self, *, name_studies: bool = False) -> None:
        self._name_studies = name_studies
        self._failures = 0

    def settled(self, lease: "Lease") -> None:
        self.show(self._describe(lease))

    def show(self, lines: list[str]) -> None:
        print(*lines, sep="\n", file=sys.stderr, flush=True)

    def _describe(self, lease: "Lease") -> list[str]:
        from graspd_worker.recipe import log_file

        job, outcome, number = lease.job, lease.outcome, lease.trial.number
        trial = f"{job.study.name} trial {number}" if self._name_studies else f"Trial {number}"
        if outcome is None or lease.stop_reason:
            return [f"{trial} {_STOPS.get(lease.stop_reason or '', 'was taken over by another worker')}"]
        if outcome.state == "released":
            return [f"{trial} was given back"]
        result = pairs({name: outcome.metrics[name] for name in job.syntax.needed if name in outcome.metrics})
        if not outcome.is_failure(job.syntax.needed):
            return [f"{trial}: {result} in {duration(outcome.seconds)}"]
        self._failures += 1
        lines = [f"{trial} failed: {printable(outcome.error) or result}"]
        if self._failures <= _TAILS_SHOWN:
            lines += [*indented(outcome.log), f"  Its log is {printable(str(log_file(job.directory, number)))}"]
        return lines


class Progress(Journal):
    """Adds the study's totals: on a terminal as a last line that is redrawn, elsewhere now and then."""

    def __init__(self, study: "Study") -> None:
        super().__init__()
        self._study = study
        self._live = sys.stderr.isatty()
        self._first = study.info()
        self._latest = self._shown = ""
        self._closed = threading.Event()
        # Apart from the main thread, which must not wait on a coordinator.
        threading.Thread(target=self._poll, daemon=True).start()

    def show(self, lines: list[str]) -> None:
        self._erase()
        super().show(lines)

    def tick(self) -> None:
        if (line := self._latest) != self._shown:
            if self._live:
                line = line[: shutil.get_terminal_size().columns - 1]
            print(f"\r\x1b[K{line}" if self._live else f"{line}\n", end="", file=sys.stderr, flush=True)
            self._shown = self._latest

    def close(self) -> None:
        self._closed.set()
        self._erase()

    def _erase(self) -> None:
        if self._live:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self._shown = ""

    def _poll(self) -> None:
        with suppress(GraspdError, RuntimeError):  # the study is deleted, or the client closed
            while not self._closed.wait(0.5 if self._live else 10):
                self._latest = totals(self._study.info(), self._first)


def totals(info: "StudyInfo", first: "StudyInfo") -> str:
    """The time left goes by the pace since `first`, as an earlier run may have had other workers."""
    counts, spec = info.counts, info.spec
    done, before = (each.spent - each.counts.running - each.counts.queued for each in (info, first))
    parts = [f"{done}{f'/{spec.max_trials}' if spec.max_trials else ''} done", f"{counts.running} running"]
    parts += [f"{counts.failed} failed", *([f"{counts.stopped} stopped early"] if counts.stopped else [])]
    if info.best:
        parts.append(f"best {summary.result_of(info.best, info)}")
    left = [spec.stop.after - info.elapsed] if spec.stop.after else []
    if spec.max_trials and done > before:
        left.append((spec.max_trials - done) * (info.elapsed - first.elapsed) / (done - before))
    if info.state == "paused":
        parts.append("paused")
    elif left:
        parts.append(f"about {duration(min(left))} left")
    return ", ".join(parts)
