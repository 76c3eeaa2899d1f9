"""Workers, an unreliable network and replicas round the real life cycle and store, on a clock that the test turns."""

import asyncio
import json
import random
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

from graspd import Conflict
from graspd.spec import StudySpec
from graspd.wire import Ask, Heartbeat, Release, Tell, Trial
from graspd_server.lifecycle import telling
from graspd_server.lifecycle.coordinator import Coordinator
from graspd_server.store.database import Database
from tests.support import spec

BUDGET = 30
PARALLEL = 4
LEASE = 4


@dataclass
class Worker:
    """It repeats its `pending` call until a reply gets through."""

    name: str
    holding: object = None
    pending: object = None
    asks: int = 0
    cut_off_until: float = 0


@dataclass(eq=False)
class Call:
    worker: Worker
    kind: str
    body: object
    number: int = -1
    key: str | None = None


@dataclass
class Simulation:
    engine: object
    seed: int
    now: float = 1000.0
    network: list = field(default_factory=list)
    results: dict = field(default_factory=dict)
    points: dict = field(default_factory=dict)
    given: dict = field(default_factory=dict)
    trials: list = field(default_factory=list)
    chances: Counter = field(default_factory=Counter)
    events: Counter = field(default_factory=Counter)

    async def run(self, steps):
        self.random, self.name = random.Random(self.seed), f"run-{self.seed}"
        self.database = Database(self.engine, lambda: self.now)
        self.database.has_replicas = True
        self.replicas = [self.new_replica() for _ in range(2)]
        self.workers = [Worker(f"first-{i}") for i in range(6)]
        await self.replicas[0].create(StudySpec(**spec(name=self.name, max_trials=BUDGET, max_parallel=PARALLEL)))
        try:
            for step in range(steps + 5000):
                self.faulty = step < steps
                await self.step()
                if await self.check() == "done" and not self.faulty:
                    break
            assert [trial.state in ("complete", "failed") for trial in self.trials] == [True] * BUDGET
        finally:
            await self.database.close()
        return self.events

    def new_replica(self):
        return Coordinator(self.database, lambda: self.now)

    def chance(self, probability, event):
        # Threads can reorder the draws, so it is not left to the seed that each fault strikes at least once.
        self.chances[event] += 1
        happens = self.faulty and (self.random.random() < probability or self.chances[event] == 10)
        self.events[event] += happens
        return happens

    async def step(self):
        self.now += self.random.random() / 2
        for replica in self.replicas:
            await replica.sweep()
        await self.check()
        if self.chance(0.03, "worker killed"):
            self.workers[self.random.randrange(6)] = Worker(f"at-{self.now}")
        if self.chance(0.02, "replica restarted"):
            self.replicas[self.random.randrange(2)] = self.new_replica()
        for worker in self.random.sample(self.workers, 3):
            worker.pending = worker.pending or self.next_call(worker)
            if worker.holding and self.chance(0.03, "worker cut off"):
                worker.cut_off_until = self.now + 1.5 * LEASE
            if self.now > worker.cut_off_until and not self.chance(0.15, "request dropped"):
                delay = self.random.expovariate(0.2) if self.chance(0.3, "request delayed") else 0
                self.network.append((self.now + delay, worker.pending))
                if self.chance(0.15, "request repeated"):
                    self.network.append((self.now + self.random.expovariate(0.2), worker.pending))
        due = [call for at, call in self.network if at <= self.now]
        self.network = [(at, call) for at, call in self.network if at > self.now]
        for call in due:
            if call.kind != "ask":
                await self.deliver(call)
        # Asks race each other, across replicas.
        for outcome in await asyncio.gather(*(self.deliver(c) for c in due if c.kind == "ask"), return_exceptions=True):
            if outcome:
                raise outcome

    def next_call(self, worker):
        if not worker.holding:
            worker.asks += 1
            return Call(worker, "ask", Ask(lease_seconds=LEASE), key=f"{worker.name} {worker.asks}")
        number, attempt = worker.holding.number, worker.holding.attempt
        kind, body = self.random.choices(
            [
                ("heartbeat", Heartbeat(attempt=attempt)),
                ("tell", Tell(attempt=attempt, value=self.random.random())),
                ("tell", Tell(attempt=attempt, error=f"{attempt} crashed")),
                ("release", Release(attempt=attempt)),
            ],
            [4, 3, 1, 2],
        )[0]
        return Call(worker, kind, body, number)

    async def deliver(self, call):
        replica = self.random.choice(self.replicas)
        reply = await (self.ask(replica, call) if call.kind == "ask" else self.report(replica, call))
        worker = call.worker
        if call is worker.pending and not self.chance(0.15, "reply dropped"):
            worker.pending = None
            if call.kind == "ask":
                worker.holding = next(iter(reply.trials), None)
            elif call.kind != "heartbeat" or (reply.action == "stop" and self.random.random() < 0.5):
                worker.holding = None

    async def ask(self, replica, call):
        reply = await replica.ask(self.name, call.body, call.key)
        if reply.trials or call.key in self.given:
            assert self.given.setdefault(call.key, reply.trials) == reply.trials, "a retry got other trials"
        for trial in reply.trials:
            assert self.points.setdefault(trial.number, (trial.params, trial.seed)) == (trial.params, trial.seed)
        return reply

    async def report(self, replica, call):
        before = self.trials[call.number]
        rule = getattr(telling, call.kind)
        try:
            reply = await replica.write(self.name, lambda ledger: rule(ledger, call.number, call.body), call.number)
        except Conflict:
            reply = None
        value = getattr(call.body, "value", None)
        if value is not None:
            if before.state in ("queued", "running") or before.cause == "lost":
                assert reply is not None, "the first result was refused"
            if reply is not None:
                assert self.results.setdefault(call.number, value) == value, "two results were acknowledged"
        if before.attempts[-1].id != call.body.attempt:
            self.events["superseded call"] += 1
            after = await replica.read(self.name, lambda reader, study: reader.trial(study.id, call.number))
            assert value is not None or after == before, "a superseded attempt changed its trial"
        await self.check()
        return reply

    async def check(self):
        read = partial(self.replicas[0].read, self.name)
        documents = await read(lambda reader, study: reader.page(study.id, limit=1000))
        earlier, self.trials = self.trials, [Trial.model_validate_json(document) for document in documents]
        trials, info = self.trials, await self.replicas[0].info(self.name)
        assert len(trials) <= BUDGET, "the budget was overdrawn"
        assert [trial.number for trial in trials] == list(range(info.spent))
        assert len({json.dumps(trial.params) for trial in trials}) == len(trials)
        assert info.counts.model_dump(exclude_defaults=True) == Counter(trial.state for trial in trials)
        assert info.counts.running <= PARALLEL, "the budget of parallel trials was overdrawn"
        assert {t.number: t.value for t in trials if t.state == "complete"} == self.results
        assert (info.best and info.best.value) == min(self.results.values(), default=None)
        for trial in trials:
            assert sum(attempt.state == "running" for attempt in trial.attempts) == (trial.state == "running")
        for old, new in zip(earlier, trials, strict=False):
            if old.state == "complete" or (old.state == "failed" and old.cause != "lost"):
                assert old == new, "a recorded outcome changed"
        return info.state
