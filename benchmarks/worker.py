"""What the worker costs, beside Ray Tune: python -m benchmarks.worker [slots] [idle] [start] [ray]

Each trial writes down when it began and ended, so the figures owe nothing to either system's own records.
"""

import argparse
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, contextmanager
from itertools import pairwise
from pathlib import Path

import psutil

from graspd import Client
from tests.support import GRASPD, TOKEN, ServeProcess, eventually

SLOTS = 16
SPACE = {f"x{index}": {"type": "float", "low": -1, "high": 1} for index in range(4)}

FUNCTION = """
import os, time

def objective(params):
    began = time.time()
    if seconds := float(os.environ["SECONDS_A_TRIAL"]):
        time.sleep(seconds)
    with open(os.environ["TIMES"], "a") as times:
        times.write(f"{os.environ.get('GRASPD_SLOT')} {began} {time.time()}\\n")
    return {"value": sum(x * x for x in params.values())}
"""
COMMAND = """
began=$EPOCHREALTIME
sleep $SECONDS_A_TRIAL
echo "value=${1#*=}"
echo "$GRASPD_SLOT $began $EPOCHREALTIME" >> "$TIMES"
"""
RUNS = {"function": {"function": "job:objective"}, "command": {"command": "bash job.sh"}}
RAY = f"""
import sys, ray
from ray import tune
from job import objective

slots, trials = map(int, sys.argv[1:])
ray.init(num_cpus=slots, num_gpus=0, include_dashboard=False, object_store_memory=2**28, log_to_driver=False)
results = tune.Tuner(
    objective,
    param_space={{name: tune.uniform(-1, 1) for name in {list(SPACE)}}},
    tune_config=tune.TuneConfig(num_samples=trials, reuse_actors=True),
    run_config=tune.RunConfig(verbose=0),
).fit()
assert not results.num_errors
"""


@contextmanager
def workplace(seconds):
    """A folder with the job in it, and the environment in which to run it."""
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        Path("job.py").write_text(FUNCTION)
        Path("job.sh").write_text(COMMAND)
        kept = {name: value for name, value in os.environ.items() if not name.startswith("GRASPD_")}
        own = {"TIMES": f"{directory}/times", "SECONDS_A_TRIAL": str(seconds), "CUDA_VISIBLE_DEVICES": ""}
        yield kept | own | {"LC_ALL": "C", "XDG_STATE_HOME": directory}


def write_study(kind, sampler, trials):
    study = {"name": "s", "space": SPACE, "sampler": sampler, "seed": 1, "max_trials": trials, "run": RUNS[kind]}
    Path("study.json").write_text(json.dumps(study))


def spans_by_slot():
    slots = defaultdict(list)
    for slot, began, ended in map(str.split, Path("times").read_text().splitlines()):
        slots[slot].append((float(began), float(ended)))
    return list(slots.values())


def gaps_in_ms():
    return [1000 * (after[0] - before[1]) for spans in spans_by_slot() for before, after in pairwise(spans)]


def own_start_in_ms():
    """The gap between runs of the command when nothing but a loop starts it."""
    with workplace(0.2) as environment, ThreadPoolExecutor(SLOTS) as threads:

        def loop(slot):
            time.sleep(0.2 * slot / SLOTS)  # apart, so that none waits for a core
            for _ in range(10):
                subprocess.run(
                    ["bash", "job.sh"], env=environment | {"GRASPD_SLOT": str(slot)}, stdout=subprocess.DEVNULL
                )

        list(threads.map(loop, range(SLOTS)))
        return statistics.mean(gaps_in_ms())


def timed(command, environment=None):
    began = time.perf_counter()
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr[-2000:])
    return time.perf_counter() - began


def run_command(slots):
    return [*GRASPD, "run", "study.json", f"--workers={slots}"]


def slots(options):
    own_start = own_start_in_ms()
    print(f"1 s trials on {SLOTS} slots. The command's own start, {own_start:.1f} ms, is taken off its idle time.")
    for kind in RUNS:
        for sampler in options.samplers:
            with workplace(1) as environment:
                write_study(kind, sampler, SLOTS * options.rounds)
                timed(run_command(SLOTS), environment)
                by_slot, gaps = spans_by_slot(), [gap - own_start * (kind == "command") for gap in gaps_in_ms()]
            busy = sum(end - began for spans in by_slot for began, end in spans)
            busy /= sum(spans[-1][1] - spans[0][0] for spans in by_slot)
            idle = f"mean {statistics.mean(gaps):.1f} ms, median {statistics.median(gaps):.1f} ms"
            print(f"  {kind}, {sampler}: busy {busy:.1%}; idle a trial: {idle}", flush=True)


def idle(options):
    with workplace(0.1) as environment, ServeProcess("graspd.db") as server, Client(server.url, TOKEN) as client:
        write_study("command", "random", 10**6)
        study = client.create_study("study.json")
        environment |= {"GRASPD_URL": server.url, "GRASPD_TOKEN": TOKEN}
        worker = psutil.Popen(
            [*GRASPD, "worker", "study.json", f"--slots={SLOTS}"], env=environment, stderr=subprocess.DEVNULL
        )
        try:
            eventually(lambda: study.info().counts.complete > 100)
            study.pause()
            time.sleep(6)
            before = sum(worker.cpu_times()[:4])
            time.sleep(10)
            load = (sum(worker.cpu_times()[:4]) - before) / 10
            family = [worker, *worker.children(recursive=True)]
            memory = sum(process.memory_info().rss for process in family) / 1e6
        finally:
            worker.terminate()
            worker.wait()
    print(f"An idle worker of {SLOTS} slots: {memory:.0f} MB in {len(family)} process(es), {load:.1%} of a core")


def start(options):
    for label, command in {
        "import graspd": [sys.executable, "-c", "import graspd"],
        "graspd --help": [*GRASPD, "-h"],
    }.items():
        print(f"{label}: {statistics.median(timed(command) for _ in range(9)):.3f} s")


def ray(options):
    if options.ray_python == sys.executable and not importlib.util.find_spec("ray"):
        return print("Ray is not installed: pip install 'ray[tune]', or name its interpreter with --ray-python")
    for seconds, count, trials in ((1, SLOTS, SLOTS * options.rounds), (0, 2, 300)):
        print(f"{trials} trials of {seconds} s on {count} slots, random search, in trials a second")
        for system in ("graspd", "Ray Tune"):
            with workplace(seconds) as environment:
                if system == "graspd":
                    write_study("function", "random", trials)
                    whole = timed(run_command(count), environment)
                else:
                    whole = timed([options.ray_python, "-c", RAY, str(count), str(trials)], environment | offline_ray())
                spans = [span for spans in spans_by_slot() for span in spans]
            under_way = max(end for _, end in spans) - min(began for began, _ in spans)
            rates = f"{len(spans) / under_way:.1f} from first trial to last, {len(spans) / whole:.1f} with start-up"
            print(f"  {system}: {rates}", flush=True)


def offline_ray():
    """Keeps Ray on loopback. Without this file it asks cloud metadata services where it is, usage stats or not."""
    Path("ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    here = os.getcwd()
    return {"HOME": here, "PYTHONPATH": here, "RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


if __name__ == "__main__":
    parts = {part.__name__: part for part in (slots, idle, start, ray)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; default: all")
    parser.add_argument("--rounds", type=int, default=15, help="1 s trials for each slot")
    parser.add_argument("--samplers", nargs="+", default=["random", "auto"])
    parser.add_argument("--ray-python", default=sys.executable, type=os.path.abspath, help="an interpreter with Ray")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - parts.keys():
        parser.error(f"there is no part {min(unknown)}")
    for name in arguments.parts or parts:
        parts[name](arguments)
