"""A coordinator without HTTP, for tests that need to choose the order of events."""

import asyncio
from functools import partial

from graspd.spec import StudySpec
from graspd.wire import Tell
from graspd_server.lifecycle import telling
from graspd_server.lifecycle.coordinator import Coordinator
from graspd_server.store.database import Database
from tests.support import spec


def coordinate(engine, scenario, clock=None):
    async def run():
        coordinator = Coordinator(Database(engine), *([clock] if clock else []))
        await coordinator.create(StudySpec(**spec()))
        try:
            return await scenario(coordinator)
        finally:
            await coordinator.close()

    return asyncio.run(run())


def tell(coordinator, number, **fields):
    return coordinator.write("s", partial(telling.tell, number=number, told=Tell(**fields)), number)
