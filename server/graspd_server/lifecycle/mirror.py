"""A study's history in memory, caught up by reading only the trials that changed."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import TypeVar

from graspd import limits
from graspd.spec import StudySpec
from graspd.wire import Trial
from graspd_server.lifecycle.threads import Samplers
from graspd_server.search import Search, Suggestion
from graspd_server.store.database import Database
from graspd_server.store.ledger import Commit
from graspd_server.store.reader import Cursor, Reader
from graspd_server.store.records import StudyRecord

T = TypeVar("T")

_PAGE = 2_000
# Reading or drawing this many values takes about a millisecond.
_FEW_VALUES = 1_000


class Mirror:
    def __init__(self, name: str, database: Database, samplers: Samplers) -> None:
        self._name, self._database, self._samplers = name, database, samplers
        self._lock = asyncio.Lock()
        self._copy: _Copy | None = None
        self._news = 0
        self._news_taken = -1

    def hear(self, commit: Commit | None) -> None:
        """Take in a commit of this process, which spares reading it back. None says that anything may have changed."""
        copy, up_to_date = self._copy, self._news == self._news_taken
        self._news += 1
        if not (commit and copy and up_to_date and commit.trials is not None and commit.study.continues(copy.study)):
            return
        if commit.study.revision == copy.study.revision + 1 and len(copy.unobserved) < _PAGE:
            copy.study, copy.cursor = commit.study, Cursor(commit.study.revision, limits.TRIALS)
            copy.unobserved += commit.trials
            self._news_taken = self._news

    @asynccontextmanager
    async def current(self) -> AsyncIterator[StudyRecord]:
        """The study as it stands, though its `now` may be that of its last change.

        Inside the block, `run` has the search to itself.
        """
        async with self._lock:
            if self._copy is None or self._database.has_replicas or self._news != self._news_taken:
                self._copy = await self._catch_up()
            yield self._copy.study

    async def suggest(self, count: int, first_number: int) -> list[Suggestion]:
        brief = self._copy is not None and self._copy.suggests_at_once(count)
        uneven = self._copy is not None and self._copy.study.progress.uneven
        return await self.run(lambda search: search.suggest(count, first_number, uneven=uneven), brief=brief)

    @property
    def disputes_imports(self) -> bool:
        """Whether the study's own results disagreed with the imported ones, at the last `suggest`."""
        return self._copy is not None and self._copy.search is not None and self._copy.search.history.disputed

    async def run(self, work: Callable[[Search], T], *, brief: bool = False) -> T:
        """Outside any transaction and, unless it is too `brief` to be worth a thread, off the event loop."""
        if self._copy is None:
            raise RuntimeError("run() is for use inside current()")
        changed, self._copy.unobserved = self._copy.unobserved, []
        try:
            job = partial(self._copy.run, changed, work)
            return job() if brief else await self._samplers.run(job)
        except BaseException:
            self._copy = None  # it may have missed changes, or still be in use by the thread
            raise

    async def _catch_up(self) -> "_Copy":
        self._news_taken = -1
        while True:
            news = self._news
            study, changed = await self._database.read(self._read_changes)
            copy = self._copy = self._copy if self._copy and study.continues(self._copy.study) else _Copy(study)
            copy.study = study
            if changed:
                last = Trial.model_validate_json(changed[-1])
                copy.cursor = Cursor(last.revision, last.number)
                copy.unobserved += changed
            if len(copy.unobserved) >= _PAGE:
                await self.run(lambda search: None)
            if len(changed) < _PAGE:
                self._news_taken = news
                return copy

    def _read_changes(self, reader: Reader) -> tuple[StudyRecord, Sequence[str]]:
        study = reader.study(self._name)
        cursor = self._copy.cursor if self._copy and study.continues(self._copy.study) else Cursor()
        return study, reader.changes(study.id, cursor, _PAGE)


def _takes_any_draw(spec: StudySpec) -> bool:
    """There is no model to fit, and no hunt for a point that is new and meets the rules."""
    endless = (parameter.size is None and not parameter.when for parameter in spec.space.values())
    return spec.sampler.name == "random" and not spec.require and any(endless)


class _Copy:
    """The history of one study, for as long as no edit changes what its trials mean."""

    def __init__(self, study: StudyRecord) -> None:
        self.study = study
        self.cursor = Cursor()
        self.unobserved: list[Trial | str] = []
        self.search: Search | None = None
        self._version = -1

    def suggests_at_once(self, count: int) -> bool:
        """Never on a version's first call, which sets the sampler up."""
        spec = self.study.spec
        few = (count + len(self.unobserved)) * len(spec.space) <= _FEW_VALUES
        return few and self._version == self.study.version and _takes_any_draw(spec)

    def run(self, changed: list[Trial | str], work: Callable[[Search], T]) -> T:
        study = self.study  # the event loop may replace it meanwhile
        if self.search is None:
            self.search = Search(study.spec, study.progress.seed)
        elif self._version != study.version:
            self.search.configure(study.spec, study.progress.seed)
        self._version = study.version
        trials = (Trial.model_validate_json(each) if isinstance(each, str) else each for each in changed)
        self.search.observe(list({trial.number: trial for trial in trials}.values()))
        return work(self.search)
