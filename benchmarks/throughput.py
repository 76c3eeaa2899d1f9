"""Trials per second on one study, beside Optuna and Rustuna: python -m benchmarks.throughput"""

import argparse
import multiprocessing
import tempfile
import time
import uuid
import warnings
from pathlib import Path

import optuna
import rustuna
import uvloop

from benchmarks.load import SPACE, poster, sphere, trials_per_second
from tests.support import ServeProcess
from tests.support.postgres import Cluster

PEERS = [
    ("Optuna", "SQLite"),
    ("Optuna", "PostgreSQL"),
    ("Optuna", "journal"),
    ("Rustuna", "SQLite"),
    ("Rustuna", "journal"),
]
PEER_CLIENTS = (1, 2, 4, 16)
OUR_CLIENTS = (1, 16, 64, 256)


def open_peer(peer, storage, place, sampler, create):
    library = optuna if peer == "Optuna" else rustuna
    match peer, storage:
        case "Optuna", "SQLite":
            backend = f"sqlite:///{place}"
        case "Optuna", "PostgreSQL":
            backend = place.replace("postgresql://", "postgresql+psycopg://")
        case "Optuna", "journal":
            backend = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(place))
        case "Rustuna", "SQLite":
            backend = rustuna.storages.SQLite3Storage(place, create_database=create)
        case _:
            backend = rustuna.storages.JournalFileStorage(place)
    chosen = library.samplers.TPESampler() if sampler == "tpe" else library.samplers.RandomSampler()
    return (library.create_study if create else library.load_study)(study_name="s", storage=backend, sampler=chosen)


def peer_client(setting, ready, seconds, rates):
    """An error, such as a locked database, costs the peer that trial and nothing more."""
    study, finished = open_peer(*setting, create=False), 0
    ready.wait()
    started = time.perf_counter()
    while time.perf_counter() < started + seconds:
        try:
            trial = study.ask()
            value = sphere({name: trial.suggest_float(name, each["low"], each["high"]) for name, each in SPACE.items()})
            study.tell(trial.number, value)
            finished += 1
        except Exception:
            continue
    rates.put(finished / (time.perf_counter() - started))


def measure_peer(setting, clients, seconds):
    fork = multiprocessing.get_context("fork")
    creator = fork.Process(target=open_peer, args=(*setting, True))
    creator.start()
    creator.join()
    ready, rates = fork.Barrier(clients), fork.Queue()
    processes = [fork.Process(target=peer_client, args=(setting, ready, seconds, rates)) for _ in range(clients)]
    for process in processes:
        process.start()
    total = sum(rates.get(timeout=120) for _ in processes)
    for process in processes:
        process.join()
    return total


async def measure_ours(url, sampler, clients, seconds):
    name = uuid.uuid4().hex
    async with poster(url) as post:
        await post("", {"name": name, "space": SPACE, "sampler": sampler})
        await trials_per_second(post, name, 1, 0.01)  # like the peers', our imports are not timed
        return await trials_per_second(post, name, clients, seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=2.5, help="for each measurement")
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    rates = {}

    def report(key, by_clients):
        rates[key] = by_clients
        print(f"{' '.join(key):28}" + "".join(f"{rate:7.0f} ({n:3})" for n, rate in by_clients.items()), flush=True)

    print("Trials per second (clients)")
    with tempfile.TemporaryDirectory() as directory, Cluster() as cluster:

        def place(storage):
            return (
                cluster.new_database() if storage == "PostgreSQL" else str(Path(directory, uuid.uuid4().hex).resolve())
            )

        for storage in ("SQLite", "PostgreSQL"):
            with ServeProcess(place(storage)) as server:
                for sampler in ("random", "tpe"):
                    runs = {n: uvloop.run(measure_ours(server.url, sampler, n, arguments.seconds)) for n in OUR_CLIENTS}
                    report(("graspd", storage, sampler), runs)
        if arguments.no_peers:
            return
        for peer, storage in PEERS:
            for sampler in ("random", "tpe"):
                runs = {
                    n: measure_peer((peer, storage, place(storage), sampler), n, arguments.seconds)
                    for n in PEER_CLIENTS
                }
                report((peer, storage, sampler), runs)

    best = {key: max(by_clients.values()) for key, by_clients in rates.items()}
    for sampler in ("random", "tpe"):
        on_sqlite, on_postgres = ("SQLite", sampler), ("PostgreSQL", sampler)
        ratios = {
            "SQLite, over the fastest peer": best["graspd", *on_sqlite] / max(best[*peer, sampler] for peer in PEERS),
            "PostgreSQL, over Optuna on it": best["graspd", *on_postgres] / best["Optuna", *on_postgres],
            "one client, over Optuna on SQLite": rates["graspd", *on_sqlite][1] / rates["Optuna", *on_sqlite][1],
        }
        for label, ratio in ratios.items():
            print(f"{sampler:7}{label:35}{ratio:5.1f}x")


if __name__ == "__main__":
    main()
