"""Many workers, and one very large study: python -m benchmarks.scale [crowd|large] [sqlite|postgres]"""

import asyncio
import random
import resource
import sys
import tempfile
import time
from collections import Counter

import aiohttp
import numpy as np
import psutil
import uvloop

from benchmarks.load import SPACE, poster, sphere, trials_per_second
from graspd import Client
from tests.support import TOKEN, ServeProcess
from tests.support.postgres import Cluster

STUDIES, WORKERS, SECONDS = 50, 2000, 40
# A quarter of the workers find no slot, and so wait in long polls.
PARALLEL = 30
HISTORY = 100
LEASE, BEAT, TRIAL_SECONDS = 20, 5, (20, 60)


def results(count):
    points = [
        dict(zip(SPACE, row, strict=True)) for row in np.random.default_rng().uniform(-5, 5, (count, 10)).tolist()
    ]
    return [{"params": params, "value": sphere(params)} for params in points]


def megabytes(server):
    return psutil.Process(server.process.pid).memory_info().rss / 2**20


async def crowd(server):
    beats, tally = [], Counter()

    async def work(post, index):
        name = f"s{index % STUDIES}"
        await asyncio.sleep(random.uniform(0, 10))
        while True:
            try:
                for trial in (
                    await post(f"/{name}/ask", {"worker": f"w{index}", "lease_seconds": LEASE, "wait_seconds": 15})
                )["trials"]:
                    tally["suggestions"] += 1
                    await train(post, f"/{name}/trials/{trial['number']}", trial)
            except (aiohttp.ClientError, TimeoutError):
                tally["errors"] += 1

    async def train(post, path, trial):
        for step in range(round(random.uniform(*TRIAL_SECONDS) / BEAT)):
            await asyncio.sleep(BEAT * random.uniform(0.9, 1.1))
            started = time.perf_counter()
            await post(f"{path}/heartbeat", {"attempt": trial["attempt"], "step": step, "metrics": {"value": 1}})
            beats.append(time.perf_counter() - started)
        await post(f"{path}/tell", {"attempt": trial["attempt"], "value": sphere(trial["params"])})

    async with poster(server.url) as post:
        for index in range(STUDIES):
            await post("", {"name": f"s{index}", "space": SPACE, "sampler": "gp", "max_parallel": PARALLEL})
            await post(f"/s{index}/trials", {"trials": results(HISTORY)})
        workers = [asyncio.create_task(work(post, index)) for index in range(WORKERS)]
        await asyncio.wait(workers, timeout=SECONDS)
        assert all(worker.cancel() for worker in workers), "a simulated worker crashed"
    with Client(server.url, TOKEN) as client:
        trials = [trial for info in client.studies() for trial in client.study(info.name).trials()]
    lost = sum(attempt.state == "lost" for trial in trials for attempt in trial.attempts)
    median, p99, worst = 1000 * np.percentile(beats, [50, 99, 100])
    print(
        f"  {tally['suggestions']} suggestions, {len(beats)} heartbeats, {tally['errors']} errors, {lost} lost leases"
    )
    print(f"  heartbeat: median {median:.1f} ms, p99 {p99:.1f} ms, worst {worst:.0f} ms; {megabytes(server):.0f} MB")


async def large(server):
    async with poster(server.url) as post:
        # The large one is filled by real asks and tells, so that its trials carry their attempts.
        await post("", {"name": "large", "space": SPACE, "sampler": "random"})
        for _ in range(100):
            trials = (await post("/large/ask", {"count": 1000}))["trials"]
            for chunk in range(0, 1000, 250):
                tells = [
                    (f"/large/trials/{t['number']}/tell", {"value": sphere(t["params"])})
                    for t in trials[chunk : chunk + 250]
                ]
                await asyncio.gather(*(post(*tell) for tell in tells))
    with Client(server.url, TOKEN) as client:
        for sampler in ("random", "tpe"):
            client.apply({"name": "large", "space": SPACE, "sampler": sampler})
            client.create_study({"name": sampler, "space": SPACE, "sampler": sampler}).add(results(1000))
            server.kill()
            started = time.perf_counter()
            server.start()
            listening = time.perf_counter() - started
            async with poster(server.url) as post:
                await post("/large/ask", {})
                first = time.perf_counter() - started
                await post(f"/{sampler}/ask", {})
                small, big = [await trials_per_second(post, name, 64, 2) for name in (sampler, "large")]
            print(f"  {sampler}: first ask {first:.2f} s after a restart, {listening:.2f} s of it to start")
            print(f"    {small:.0f} trials/s from 1,000 trials, {big:.0f} from 100,000; {megabytes(server):.0f} MB")


def main():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 2**16), most))
    chosen = set(sys.argv[1:])
    with tempfile.TemporaryDirectory() as directory, Cluster() as cluster:
        for scenario in [each for each in (crowd, large) if each.__name__ in chosen] or (crowd, large):
            for storage in sorted(chosen & {"sqlite", "postgres"}) or ("sqlite", "postgres"):
                print(f"{scenario.__name__}, {storage}", flush=True)
                with ServeProcess(
                    cluster.new_database() if storage == "postgres" else f"{directory}/{scenario.__name__}.db"
                ) as server:
                    uvloop.run(scenario(server))


if __name__ == "__main__":
    main()
