"""Where one study's asks wait. Those that wait together are served from one fit, in one commit."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice

from graspd import limits
from graspd.wire import AskReply, Release
from graspd_server.lifecycle import asking, confirming, operation, status, telling
from graspd_server.lifecycle.asking import Offer, Request
from graspd_server.lifecycle.mirror import Mirror
from graspd_server.lifecycle.watch import Watch
from graspd_server.search import Search
from graspd_server.store.database import Database
from graspd_server.store.ledger import Ledger
from graspd_server.store.records import StudyRecord

# The other reasons to wait are for the asker to hear at once.
_PARKED_FOR = ("paused", "max_parallel", "unfinished")


@dataclass(eq=False, slots=True)
class _Waiter:
    request: Request
    reply: asyncio.Future[AskReply]
    may_park: bool
    timer: asyncio.TimerHandle | None = None


def _has_answers(study: StudyRecord) -> bool:
    return status.has_work(study) or status.refusal(study).reason not in _PARKED_FOR


class Desk:
    def __init__(self, name: str, database: Database, mirror: Mirror, watch: Watch) -> None:
        self.mirror = mirror
        self._name, self._database, self._watch = name, database, watch
        self._fresh: list[_Waiter] = []
        self._parked: dict[_Waiter, AskReply] = {}
        self._stirred = asyncio.Event()
        self.task: asyncio.Task[None] | None = None

    def ask(self, request: Request) -> asyncio.Future[AskReply]:
        """Cancel the future if the asker goes away."""
        loop = asyncio.get_running_loop()
        waiter = _Waiter(request, loop.create_future(), may_park=request.ask.wait_seconds > 0)
        self._fresh.append(waiter)
        self._stirred.set()
        self.task = self.task or loop.create_task(self._serve())
        return waiter.reply

    def dismiss_all(self) -> None:
        for waiter in [*self._fresh, *self._parked]:
            self._dismiss(waiter)

    async def _serve(self) -> None:
        with self._watch.listen(self._name, self._stirred, _has_answers):
            while self._fresh or self._parked:
                if not self._fresh:
                    await self._stirred.wait()
                self._stirred.clear()
                batch: list[_Waiter] = []
                try:
                    await self._round(batch)
                except Exception as error:
                    for waiter in [*batch, *self._fresh, *self._parked]:
                        if not waiter.reply.done():
                            waiter.reply.set_exception(error)
                    self._fresh.clear()
                    self._parked.clear()
        self.task = None

    async def _round(self, batch: list[_Waiter]) -> None:
        async with self.mirror.current() as study:
            if queue := await self._set_points(study):
                await operation.write(self._database, self._name, queue)
                self._stirred.set()
                return
            batch += self._next_batch(study)
            requests = [waiter.request for waiter in batch]
            offer = Offer(study)
            if wanted := asking.suggestions_wanted(study, requests):
                offer.suggestions = await self.mirror.suggest(wanted, study.progress.next_number)
                offer.exhausted = len(offer.suggestions) < wanted
                offer.disputes_imports = self.mirror.disputes_imports
        if batch:
            change = partial(asking.hand_out, requests=requests, offer=offer)
            replies = await operation.write(self._database, self._name, change, brief=not offer.disputes_imports)
            for waiter, reply in zip(batch, replies, strict=True):
                self._deliver(waiter, reply)

    async def _set_points(self, study: StudyRecord) -> Callable[[Ledger], None] | None:
        """The change that queues the baseline or the reruns of `confirm`, if either is due."""
        if asking.needs_baseline(study) and (params := await self.mirror.run(Search.baseline)) is not None:
            return partial(asking.queue_baseline, seen=study, params=params)
        if status.reruns_are_due(study):
            return partial(confirming.start, seen=study, likely=await self.mirror.run(Search.likely_best))
        return None

    def _next_batch(self, study: StudyRecord) -> list[_Waiter]:
        """Parked asks go first, but only as many as can be answered: thousands may be waiting for one slot."""
        status.advance(study)
        woken = list(islice(self._parked, status.available(study) or None)) if _has_answers(study) else []
        for waiter in woken:
            del self._parked[waiter]
        if woken:
            self._stirred.set()  # they may not take all that there is
        waiting = [waiter for waiter in woken + self._fresh if not waiter.reply.done()]
        size = asked = 0
        while size < len(waiting) and asked < limits.BATCH:
            asked += waiting[size].request.ask.count
            size += 1
        self._fresh = waiting[size:]
        return waiting[:size]

    def _deliver(self, waiter: _Waiter, reply: AskReply | None) -> None:
        if waiter.reply.done():
            if reply and not waiter.request.key:
                self._give_back(reply)
        elif reply is None:
            self._fresh.append(waiter)
        elif reply.reason in _PARKED_FOR and waiter.may_park:
            self._parked[waiter] = reply
            if waiter.timer is None:
                waiter.timer = asyncio.get_running_loop().call_later(
                    waiter.request.ask.wait_seconds, self._dismiss, waiter
                )
                waiter.reply.add_done_callback(lambda _: self._dismiss(waiter))
        else:
            waiter.reply.set_result(reply)

    def _dismiss(self, waiter: _Waiter) -> None:
        waiter.may_park = False
        if waiter.timer:
            waiter.timer.cancel()
        if (reply := self._parked.pop(waiter, None)) and not waiter.reply.done():
            waiter.reply.set_result(reply)
        if reply and not self._parked:
            self._stirred.set()

    def _give_back(self, reply: AskReply) -> None:
        """The asker left, and with no Idempotency-Key cannot come back for these."""
        for trial in reply.trials:
            change = partial(telling.release, number=trial.number, released=Release(attempt=trial.attempt))
            operation.write(self._database, self._name, change)
