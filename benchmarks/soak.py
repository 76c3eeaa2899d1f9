"""Kills coordinators, workers and PostgreSQL under load, then checks every result: python -m benchmarks.soak [KILLS]"""

import json
import logging
import multiprocessing
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import httpx

from benchmarks.load import SPACE
from graspd import Client, Conflict
from tests.support import TOKEN, ServeProcess, eventually
from tests.support.postgres import Cluster

WORKERS = 6


class AnyReplica(httpx.HTTPTransport):
    def __init__(self, urls):
        super().__init__()
        self.ports = [httpx.URL(url).port for url in urls]

    def handle_request(self, request):
        request.url = request.url.copy_with(port=random.choice(self.ports))
        return super().handle_request(request)


def work(urls, ledger):
    """Each value is random, so two results for one trial would differ. It is written down once acknowledged."""
    random.seed()
    with Client(urls[0], TOKEN, transport=AnyReplica(urls)) as client, ledger.open("a", buffering=1) as file:
        study = client.study("soak")
        client.connection.request("GET", "/healthz", retry_seconds=60)  # it may be starting during an outage
        while (reply := study.ask(lease_seconds=0.5, wait_seconds=1)).status != "done":
            for trial in reply.trials:
                time.sleep(1 if random.random() < 0.01 else 0.005)  # now and then past its lease
                value = random.random()
                try:
                    study.tell(trial.number, value, attempt=trial.attempt)
                except Conflict:
                    continue
                file.write(json.dumps([trial.number, trial.params, value]) + "\n")


def soak(servers, cluster, ledger, kills):
    urls, tally = [server.url for server in servers], Counter()
    spec = {"name": "soak", "space": SPACE, "sampler": "tpe"}
    client = Client(urls[0], TOKEN)
    study = client.create_study(spec)

    def start_worker():
        worker = multiprocessing.get_context("fork").Process(target=work, args=(urls, ledger), daemon=True)
        worker.start()
        return worker

    ledger.touch()
    workers = [start_worker() for _ in range(WORKERS)]
    for _ in range(kills):
        size = ledger.stat().st_size
        eventually(lambda size=size: ledger.stat().st_size > size + 20_000, 60)  # so that each kill lands under load
        victim = random.choice(["coordinator", "worker", "PostgreSQL"] if cluster else ["coordinator", "worker"])
        tally[victim] += 1
        if victim == "coordinator":
            server = random.choice(servers)
            server.kill()
            server.start()
        elif victim == "worker":
            workers.pop(random.randrange(WORKERS)).kill()
            workers.append(start_worker())
        else:
            cluster.stop()
            cluster.start()
        assert all(worker.is_alive() for worker in workers), "a worker died by itself"
    budget = study.pause().spent + 50
    client.create_study(spec | {"max_trials": budget}).resume()
    eventually(lambda: study.info().state == "done", 120)
    for worker in workers:
        worker.join()
    print(f"  kills: {dict(tally)}")
    return verify(list(study.trials()), [json.loads(line) for line in ledger.read_text().splitlines()], budget)


def verify(trials, acknowledged, budget):
    stored = {trial.number: (trial.params, trial.value) for trial in trials}
    faults = {
        "lost": sum(stored.get(number) != (params, value) for number, params, value in acknowledged),
        "doubled": len(acknowledged) - len({number for number, _, _ in acknowledged}),
        "off budget": len(stored.keys() ^ set(range(budget))),
        "repeated points": len(trials) - len({json.dumps(trial.params) for trial in trials}),
    }
    rerun = sum(len(trial.attempts) > 1 for trial in trials)
    print(f"  {len(trials)} trials, {rerun} rerun, {len(acknowledged)} results acknowledged: {faults}")
    return not any(faults.values())


def main():
    logging.disable(logging.WARNING)
    kills = int(sys.argv[1]) if sys.argv[1:] else 100
    with tempfile.TemporaryDirectory() as directory, Cluster() as cluster:
        database = cluster.new_database()
        print("Two replicas on PostgreSQL", flush=True)
        with ServeProcess(database) as first, ServeProcess(database) as second:
            sound = soak([first, second], cluster, Path(directory, "postgres.jsonl"), kills)
        print("One coordinator on SQLite", flush=True)
        with ServeProcess(Path(directory, "soak.db")) as only:
            sound &= soak([only], None, Path(directory, "sqlite.jsonl"), kills // 4)
    sys.exit(not sound)


if __name__ == "__main__":
    main()
