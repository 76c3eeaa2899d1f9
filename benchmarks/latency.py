"""Milliseconds for each route, client call and command, by the size of the study: python -m benchmarks.latency"""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import count

from benchmarks.load import SPACE, sphere
from benchmarks.scale import results
from graspd import Client
from tests.support import GRASPD, TOKEN, ServeProcess, http_client

SIZES = [int(size) for size in sys.argv[1:]] or [10, 10_000, 100_000]
READING_COMMANDS = ["list", "status", "best", "logs s 1", "trials --limit 20", "trials", "trials --json", "export s"]


def timed(call, repeats):
    """The first call, which may fill caches, and the median of the others."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        call()
        times.append(1000 * (time.perf_counter() - started))
        if sum(times) > 2000:
            break
    later = sorted(times[1:]) or times
    return times[0], later[len(later) // 2]


def command(words):
    return lambda: subprocess.run([*GRASPD, *words.split()], stdout=subprocess.DEVNULL, check=True)


def calls(client, http, spec):
    study, budgets = client.study("s"), count(10**6)

    def ask_and_tell():
        (trial,) = study.ask().trials
        study.tell(trial.number, sphere(trial.params))

    yield "Python: ask and tell, with auto", ask_and_tell
    (held,) = study.ask().trials
    yield "Python: heartbeat", lambda: study.heartbeat(held.number, attempt=held.attempt)
    yield "Python: add one result", lambda: study.add(results(1))
    yield "Python: exclude and restore", lambda: (study.exclude(1), study.restore(1))
    yield "Python: pause and resume", lambda: (study.pause(), study.resume())
    yield "Python: all trials", lambda: list(study.trials())
    for path, methods in http.get("/openapi.json").json()["paths"].items():
        if "get" in methods and path.startswith("/v1/studies"):
            url = path.format(name="s", number=1)
            yield f"GET {path.removeprefix('/v1')}", lambda url=url: http.get(url).raise_for_status()
    for words in READING_COMMANDS:
        yield f"graspd {words}", command(words)
    yield (
        "Python: apply a budget, then ask",
        lambda: (client.apply(spec | {"max_trials": next(budgets)}), ask_and_tell()),
    )
    wider = ({"x0": SPACE["x0"] | {"high": high}} for high in count(6))
    yield (
        "Python: apply a range, then ask",
        lambda: (client.apply(spec | {"space": SPACE | next(wider)}), ask_and_tell()),
    )


def main():
    table = {}
    for size in SIZES:
        with tempfile.TemporaryDirectory() as directory:
            database, spec = f"{directory}/a.db", {"name": "s", "space": SPACE}
            with ServeProcess(database) as server, Client(server.url, TOKEN) as client, http_client(server.url) as http:
                os.environ |= {"GRASPD_URL": server.url, "GRASPD_TOKEN": TOKEN}
                client.create_study(spec)
                http.post("/v1/studies/s/trials", content=json.dumps({"trials": results(size)})).raise_for_status()
                for label, call in calls(client, http, spec):
                    table.setdefault(label, []).append(timed(call, 2 if label.startswith("graspd") else 6))
            table.setdefault("graspd best --db, no coordinator", []).append(timed(command(f"best --db {database}"), 2))
    print(f"{'ms: usual (first)':44}" + "".join(f"{size:>16,}" for size in SIZES))
    for label, cells in table.items():
        print(f"{label:44}" + "".join(f"{f'{usual:.0f} ({first:.0f})':>16}" for first, usual in cells))


if __name__ == "__main__":
    main()
