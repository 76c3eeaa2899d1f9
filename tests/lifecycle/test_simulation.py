import asyncio
import itertools

import pytest

from graspd_server.lifecycle import asking, status, telling
from graspd_server.search import Search
from graspd_server.store.engine import open_engine, parse_url
from graspd_server.store.ledger import Ledger
from tests.lifecycle.simulation import Simulation


@pytest.fixture(autouse=True)
def _samplers_that_may_disagree(monkeypatch):
    """Racing replicas draw the same points or, as with models fitted at different moments, different ones."""
    suggest, salts = Search.suggest, itertools.cycle([0, 0, 1000])
    monkeypatch.setattr(
        Search, "suggest", lambda search, count, first, **more: suggest(search, count, first + next(salts), **more)
    )


def simulate(database, seed):
    return asyncio.run(Simulation(open_engine(parse_url(database)), seed).run(steps=200))


@pytest.mark.both_databases
@pytest.mark.parametrize("seed", range(3))
def test_the_promise_holds_after_every_step(database, seed):
    events = simulate(database, seed)
    assert len(events) == 8
    assert all(events.values()), events


def without_the_fence(monkeypatch):
    monkeypatch.setattr(telling, "require_holder", lambda trial, attempt: None)


def without_idempotency(monkeypatch):
    monkeypatch.setattr(Ledger, "asks", lambda ledger, keys: {})


def without_the_budget_lock(monkeypatch):
    """What is left is judged from the study as it was before the lock was taken."""
    hand_out = asking.hand_out

    def trusting(ledger, requests, offer):
        with monkeypatch.context() as patch:
            available, room = status.available(offer.study), status.room(offer.study)
            patch.setattr(status, "available", lambda study: available)
            patch.setattr(status, "room", lambda study: room)
            return hand_out(ledger, requests, offer)

    monkeypatch.setattr(asking, "hand_out", trusting)


@pytest.mark.parametrize(
    ("remove", "broken"),
    [
        (without_the_fence, "a superseded attempt changed its trial"),
        (without_idempotency, "a retry got other trials"),
        (without_the_budget_lock, "overdrawn"),
    ],
)
def test_the_simulation_notices_a_missing_safeguard(monkeypatch, remove, broken):
    remove(monkeypatch)
    with pytest.raises(AssertionError, match=broken):
        [simulate(None, seed) for seed in range(30)]
