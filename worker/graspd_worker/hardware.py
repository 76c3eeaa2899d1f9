"""Divides this machine's GPUs and cores among slots."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from graspd.environment import without_secrets
from graspd.errors import Invalid

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
)
# JAX and TensorFlow otherwise claim most of a GPU's memory as they start.
_SHARING = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}


@dataclass(frozen=True)
class Slot:
    gpus: list[str]
    environment: dict[str, str]


def plan_slots(count: int | None, gpus_per_trial: float | None) -> list[Slot]:
    """By default one slot for each GPU or, with no GPU, one slot."""
    shares = share_gpus([] if gpus_per_trial == 0 else find_gpus(), count, gpus_per_trial)
    # Python buffers what it prints to a pipe, which would hold back the steps.
    base = {"PYTHONUNBUFFERED": "1"} | without_secrets()
    threads = os.environ.get("OMP_NUM_THREADS") or str(max(1, usable_cores() // len(shares)))
    base = dict.fromkeys(_THREAD_VARIABLES, threads) | base
    if gpus_per_trial and gpus_per_trial < 1:
        base = _SHARING | base
    # Last, so that `python` is found even where the system has only python3.
    base["PATH"] = os.pathsep.join([*os.get_exec_path(), os.path.dirname(sys.executable)])
    hides = gpus_per_trial == 0
    return [Slot(gpus, base | ({"CUDA_VISIBLE_DEVICES": ",".join(gpus)} if gpus or hides else {})) for gpus in shares]


def share_gpus(gpus: list[str], count: int | None, per_trial: float | None) -> list[list[str]]:
    """Each slot's GPUs."""
    if per_trial == 0 or (per_trial is None and not gpus):
        return [[]] * (count or 1)
    per_trial = 1 if per_trial is None else per_trial
    if not (0.01 <= per_trial < 1 or (per_trial >= 1 and float(per_trial).is_integer())):
        raise Invalid(f"--gpus-per-trial is a whole number, or a fraction from 0.01 to 1, not {per_trial:g}")
    if per_trial < 1:
        shares = [[gpu] for gpu in gpus] * math.floor(1 / per_trial + 1e-9)
    else:
        size = int(per_trial)
        shares = [gpus[start : start + size] for start in range(0, len(gpus) - size + 1, size)]
    if not shares:
        raise Invalid(f"--gpus-per-trial is {per_trial:g}, but the worker has {len(gpus) or 'no'} GPU(s)")
    if count and count > len(shares):
        share = math.floor(100 / math.ceil(count / len(gpus))) / 100
        advice = f"--gpus-per-trial {share:g} fits them, and 0 runs on the CPU"
        raise Invalid(f"{count} slots do not fit on {len(gpus)} GPU(s) at {per_trial:g} a trial; {advice}")
    return shares[:count]


def find_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them; else by UUID, since NVML's indices need not be CUDA's."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        # CUDA reads up to the first entry that names no device, such as -1 or Slurm's NoDevFiles.
        tokens = (token.strip() for token in visible.split(","))
        return list(takewhile(lambda token: token.isdigit() or token.startswith(("GPU-", "MIG-")), tokens))
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:  # no driver
        return []
    try:
        return [pynvml.nvmlDeviceGetUUID(device) for device in _devices(pynvml)]
    finally:
        pynvml.nvmlShutdown()


def _devices(nvml: Any) -> Iterator[Any]:
    for index in range(nvml.nvmlDeviceGetCount()):
        try:
            device = nvml.nvmlDeviceGetHandleByIndex(index)
        except nvml.NVMLError:  # it is another job's, or has fallen off the bus
            continue
        partitioned = False
        with suppress(nvml.NVMLError):
            partitioned = nvml.nvmlDeviceGetMigMode(device)[0] == nvml.NVML_DEVICE_MIG_ENABLE
        if not partitioned:
            yield device
            continue
        for part in range(nvml.nvmlDeviceGetMaxMigDeviceCount(device)):
            with suppress(nvml.NVMLError):
                yield nvml.nvmlDeviceGetMigDeviceHandleByIndex(device, part)


def usable_cores() -> int:
    """The least that the scheduler, the container and the affinity mask allow."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    with suppress(KeyError, ValueError):
        limits.append(int(os.environ["SLURM_CPUS_ON_NODE"]))
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        limits.append(math.ceil(quota / period))
    return min(limits)
