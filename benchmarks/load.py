"""The load generator that the coordinator's benchmarks share."""

import asyncio
import time
from contextlib import asynccontextmanager

import aiohttp

from tests.support import TOKEN

SPACE = {f"x{i}": {"type": "float", "low": -5, "high": 5} for i in range(10)}


def sphere(params):
    return sum(value * value for value in params.values())


@asynccontextmanager
async def poster(url):
    """Gives `post(path, body)`, which raises unless the coordinator acknowledges."""
    async with aiohttp.ClientSession(
        url,
        headers={"Authorization": f"Bearer {TOKEN}"},
        connector=aiohttp.TCPConnector(limit=0),
        raise_for_status=True,
    ) as session:

        async def post(path, body, **options):
            async with session.post(f"/v1/studies{path}", json=body, **options) as reply:
                return await reply.json()

        yield post


async def trials_per_second(post, name, clients, seconds):
    """Each client sends one ask, then one tell, and so on: no batches."""

    async def client():
        finished = 0
        while time.perf_counter() < started + seconds:
            (trial,) = (await post(f"/{name}/ask", {}))["trials"]
            await post(f"/{name}/trials/{trial['number']}/tell", {"value": sphere(trial["params"])})
            finished += 1
        return finished

    started = time.perf_counter()
    return sum(await asyncio.gather(*(client() for _ in range(clients)))) / (time.perf_counter() - started)
