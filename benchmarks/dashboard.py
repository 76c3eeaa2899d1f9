"""The dashboard beside optuna-dashboard: python -m benchmarks.dashboard [ours] [peer] [load] [screenshots]"""

import argparse
import asyncio
import math
import multiprocessing
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import aiohttp
import httpx
import uvloop
from playwright.sync_api import TimeoutError as BrowserTimeout

from benchmarks.load import SPACE, poster, sphere, trials_per_second
from benchmarks.optuna_copy import copy_to_optuna
from graspd import Client
from graspd_cli.dashboard import login_link
from tests.dashboard.browser import chromium
from tests.support import TOKEN, ServeProcess, eventually, free_port

TRIALS, DASHBOARDS, CLIENTS = 50_000, 20, 64
WINDOW = {"width": 1440, "height": 900}
# Ours has to show every card of the overview; the peer, only the points of its history chart.
OURS_DRAWN = "document.querySelector('canvas') && !document.querySelector('[aria-busy=true]')"
PEER_DRAWN = "document.querySelector('.js-plotly-plot .scatterlayer .point')"
# The overview's panels. While a study changes, the page asks for each this often (REST_MS in live.js).
PANELS, PANEL_SECONDS = ("workers?limit=1", "advice", "importance?metric=value", "trials?state=running&limit=8"), 5

MLP = {
    "name": "mlp",
    "objective": {"metric": "val_loss"},
    "sampler": "grasp",
    "seed": 1,
    "max_trials": 400,
    "early_stopping": {"name": "median", "min_step": 8},
    "space": {
        "lr": {"type": "float", "low": 1e-5, "high": 1e-1, "log": True, "default": 1e-4},
        "weight_decay": {"type": "float", "low": 1e-6, "high": 1e-2, "log": True, "default": 1e-4},
        "dropout": {"type": "float", "low": 0, "high": 0.6, "default": 0.1},
        "units": {"type": "int", "low": 32, "high": 512, "log": True, "default": 128},
        "layers": {"type": "int", "low": 1, "high": 6, "default": 2},
        "batch": {"type": "ordinal", "values": [32, 64, 128, 256, 512], "default": 64},
        "optimizer": {"type": "choice", "values": ["adam", "sgd"], "default": "adam"},
        "momentum": {"type": "float", "low": 0, "high": 0.99, "when": {"optimizer": ["sgd"]}, "default": 0.9},
    },
}


def simulated_loss(p):
    """More units always help, and weight decay and the batch size do nothing."""
    rate = 0.12 * (math.log10(p["lr"]) + 2.7) ** 2
    shape = 0.06 * math.log2(512 / p["units"]) + 0.012 * (p["layers"] - 3) ** 2 + 0.9 * (p["dropout"] - 0.25) ** 2
    return 0.2 + rate + shape + (0.05 + 0.2 * (p["momentum"] - 0.9) ** 2 if "momentum" in p else 0)


def run_mlp(client, trials):
    """Simulated training on two hosts, one of which has a fault. Each worker is left holding a trial."""
    study = client.create_study(MLP)

    def work(slot):
        host = f"node{slot // 4 + 1}"
        who = {"worker": f"{host}-gpu{slot % 4}", "host": host, "gpus": [str(slot % 4)], "lease_seconds": 3600}
        while (trial := study.ask(**who).trials[0]).number < trials:
            rng, final = random.Random(trial.seed), simulated_loss(trial.params)
            for step in range(1, 21):
                time.sleep(0.01)
                metrics = {"val_loss": final + math.exp(-step / 4) + rng.gauss(0, 0.004)}
                if study.heartbeat(trial.number, attempt=trial.attempt, step=step, metrics=metrics).action == "stop":
                    break
                if step == 3 and slot == 6 and trial.number > 60 and rng.random() < 0.6:
                    study.tell(trial.number, attempt=trial.attempt, error="CUDA error: uncorrectable ECC error")
                    break
            else:
                study.tell(trial.number, attempt=trial.attempt, metrics=metrics, log=f"epoch 20 {metrics}")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    return study


async def fill(url):
    async with poster(url) as post:
        await post("", {"name": "large", "space": SPACE, "sampler": "random", "seed": 1})

        async def worker(name):
            for _ in range(TRIALS // 50 // 100):
                for trial in (await post("/large/ask", {"count": 100, "worker": name, "host": name}))["trials"]:
                    await post(f"/large/trials/{trial['number']}/tell", {"value": sphere(trial["params"])})

        await asyncio.gather(*(worker(f"node{index}") for index in range(50)))


@contextmanager
def serving_copy(path):
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch, ServeProcess(shutil.copy(path, scratch)) as server:
        yield server


@contextmanager
def peer(path):
    """Gives a function that makes a link to its study."""
    port = free_port()
    command = [Path(sys.executable).with_name("optuna-dashboard"), "--quiet", "--port", str(port), f"sqlite:///{path}"]

    def answers():
        try:
            return httpx.get(f"http://127.0.0.1:{port}/api/meta", trust_env=False)
        except httpx.TransportError:
            return None

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(answers)
            yield lambda: f"http://127.0.0.1:{port}/dashboard/studies/1"
        finally:
            process.kill()


def show(page, link, drawn, patience=60):
    page.goto(link, wait_until="commit")
    page.wait_for_function(f"() => {drawn}", timeout=1000 * patience)
    page.evaluate("() => new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)))")


def first_view(browser, link, drawn, patience):
    """Seconds, and megabytes as sent and unpacked, in a browser with an empty cache."""
    with browser.new_context(viewport=WINDOW) as context:
        page = context.new_page()
        started = time.perf_counter()
        show(page, link, drawn, patience)
        seconds = time.perf_counter() - started
        entries = page.evaluate("() => performance.getEntries().map((entry) => entry.toJSON())")
    return seconds, *(sum(each.get(key, 0) for each in entries) / 1e6 for key in ("transferSize", "decodedBodySize"))


def report(label, views):
    seconds, sent, unpacked = zip(*views, strict=True)
    timing = f"{statistics.median(seconds):6.2f} s ({min(seconds):.2f} to {max(seconds):.2f}, n={len(views)})"
    print(f"{label:39}{timing} {max(sent):7.2f} MB sent {max(unpacked):7.2f} unpacked", flush=True)


def peer_speed(directory, arguments):
    """Once, as it takes minutes."""
    with chromium() as browser, peer(directory / "large-optuna.db") as link:
        try:
            report(
                "optuna-dashboard, server just started", [first_view(browser, link(), PEER_DRAWN, arguments.patience)]
            )
        except BrowserTimeout:
            print(f"optuna-dashboard: not drawn after {arguments.patience:.0f} s")


def our_speed(directory, arguments):
    views = {"server just started": [], "second visitor": []}
    with chromium() as browser:
        for _ in range(arguments.rounds):
            with serving_copy(directory / "large.db") as server, Client(server.url, TOKEN) as client:
                for results in views.values():
                    results.append(first_view(browser, login_link(client, "large"), OURS_DRAWN, arguments.patience))
    for when, results in views.items():
        report(f"graspd, {when}", results)
    with serving_copy(directory / "large.db") as server, Client(server.url, TOKEN) as client:
        study = client.study("large")
        since = study.history().revision
        study.tell(study.ask().trials[0].number, 50)
        size = len(study.connection.request("GET", f"{study.path}/history", params={"since": since}))
    print(f"A refresh after one more trial: {size:,} bytes")


async def watch(url, requests):
    """The overview's requests. Real browsers would take the cores of the workers that are being measured."""
    headers = {"Authorization": f"Bearer {TOKEN}"}
    async with aiohttp.ClientSession(url, headers=headers, raise_for_status=True) as session:

        async def get(route):
            requests.value += 1
            async with session.get(f"/v1/studies/large/{route}") as reply:
                return await reply.read()

        async def history():
            route = "history"
            while True:
                revision = re.findall(rb'"revision":(\d+),"total"', await get(route))[-1]
                route = f"history?since={int(revision)}&wait_seconds=25"

        async def panel(route):
            await asyncio.sleep(random.uniform(0, PANEL_SECONDS))
            while True:
                await asyncio.gather(get(route), asyncio.sleep(PANEL_SECONDS))

        await asyncio.gather(*(history() for _ in range(DASHBOARDS)), *map(panel, PANELS * DASHBOARDS))


async def work(url, seconds):
    async with poster(url) as post:
        return await trials_per_second(post, "large", CLIENTS, seconds)


def watched_rate(url):
    """Trials and the pages' requests per second, once the pages have had their first view."""
    fork = multiprocessing.get_context("fork")
    requests = fork.Value("i")
    watcher = fork.Process(target=lambda: uvloop.run(watch(url, requests)), daemon=True)
    watcher.start()
    uvloop.run(work(url, 2.5))
    before, rate = requests.value, uvloop.run(work(url, PANEL_SECONDS))
    if not watcher.is_alive():
        sys.exit("the dashboards failed")
    watcher.kill()
    watcher.join()
    return rate, (requests.value - before) / PANEL_SECONDS


def load(directory, arguments):
    """A machine's speed drifts, so each watched period is set against the two around it."""
    print(f"Trials per second of {CLIENTS} clients, from {TRIALS:,} trials on")
    costs = []
    with serving_copy(directory / "large.db") as server:
        uvloop.run(work(server.url, 2.5))
        after = uvloop.run(work(server.url, PANEL_SECONDS))
        for _ in range(arguments.rounds):
            before, (watched, asked) = after, watched_rate(server.url)
            after = uvloop.run(work(server.url, PANEL_SECONDS))
            costs.append(1 - 2 * watched / (before + after))
            print(
                f"{before:6.0f} before {watched:6.0f} watched ({asked:.0f} requests/s) {after:6.0f} after", flush=True
            )
    print(f"{DASHBOARDS} dashboards cost {statistics.median(costs):.1%} ({min(costs):.1%} to {max(costs):.1%})")


def screenshots(directory, _):
    wide = WINDOW | {"height": 925}
    looks = {"light": ("light", wide), "dark": ("dark", wide), "narrow": ("light", {"width": 390, "height": 1600})}
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        client = stack.enter_context(Client(stack.enter_context(ServeProcess(scratch / "mlp.db")).url, TOKEN))
        browser = stack.enter_context(chromium())
        study = run_mlp(client, 300)

        def shoot(label, link, drawn, settle):
            for look, (scheme, window) in looks.items():
                with browser.new_context(viewport=window, color_scheme=scheme) as context:
                    show(page := context.new_page(), link(), drawn)
                    time.sleep(settle)
                    page.screenshot(path=directory / f"{label}-{look}.png")

        shoot("graspd", lambda: login_link(client, "mlp"), OURS_DRAWN, 0)
        copy_to_optuna(study, scratch / "optuna.db")
        shoot("peer", stack.enter_context(peer(scratch / "optuna.db")), PEER_DRAWN, 3)  # its other charts come later
    print(f"Screenshots are in {directory}")


def prepare(directory):
    if not (directory / "large-optuna.db").exists():
        with ServeProcess(directory / "large.db") as server, Client(server.url, TOKEN) as client:
            uvloop.run(fill(server.url))
            copy_to_optuna(client.study("large"), directory / "large-optuna.db")
            server.process.terminate()  # which folds the write-ahead log into the file
            server.process.wait()


def main():
    parts = {"ours": our_speed, "peer": peer_speed, "load": load, "screenshots": screenshots}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["ours", "peer", "load"], help=", ".join(parts))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--patience", type=float, default=600, help="seconds to wait for a first view")
    parser.add_argument("--keep", type=Path, help="a directory for the screenshots, and for databases to reuse")
    arguments = parser.parse_args()
    if not parts.keys() >= set(arguments.parts) or ("screenshots" in arguments.parts and not arguments.keep):
        parser.error(f"the parts are {', '.join(parts)}, and the last needs --keep")
    with tempfile.TemporaryDirectory() as scratch:
        directory = (arguments.keep or Path(scratch)).resolve()
        directory.mkdir(parents=True, exist_ok=True)
        for part in arguments.parts:
            if part != "screenshots":
                prepare(directory)
            parts[part](directory, arguments)


if __name__ == "__main__":
    main()
