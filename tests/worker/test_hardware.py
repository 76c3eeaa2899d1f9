import os

import pynvml
import pytest

from graspd.errors import Invalid
from graspd_worker.hardware import plan_slots, usable_cores
from tests.support import graspd
from tests.worker.support import write_study


def devices(count=None, per_trial=None):
    return [slot.environment.get("CUDA_VISIBLE_DEVICES") for slot in plan_slots(count, per_trial)]


@pytest.mark.parametrize(
    ("visible", "count", "per_trial", "expected"),
    [
        ("5,2", None, None, ["5", "2"]),
        ("GPU-ab12, MIG-GPU-cd/1/0", None, None, ["GPU-ab12", "MIG-GPU-cd/1/0"]),
        ("3,2,1,0,4", None, 2, ["3,2", "1,0"]),
        ("5,2", None, 0.5, ["5", "2", "5", "2"]),
        ("5,2", 3, 0.25, ["5", "2", "5"]),
        ("5,2", 3, 0, ["", "", ""]),
        ("", 2, None, ["", ""]),
        ("-1", None, None, ["-1"]),
    ],
)
def test_slots_get_the_visible_devices_unchanged(monkeypatch, visible, count, per_trial, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert devices(count, per_trial) == expected


@pytest.mark.parametrize(
    ("visible", "count", "per_trial", "message"),
    [
        ("0", 4, None, "--gpus-per-trial 0.25 fits them"),
        ("0", None, 2, "has 1 GPU"),
        ("", None, 1, "has no GPU"),
        ("0,1", None, 1.5, "whole number"),
        ("0,1", None, -1, "whole number"),
    ],
)
def test_what_does_not_fit_is_refused(monkeypatch, visible, count, per_trial, message):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    with pytest.raises(Invalid, match=message):
        devices(count, per_trial)


def test_nvml_names_gpus_and_their_partitions_by_uuid(monkeypatch):
    def look_up(table):
        def call(*key):
            if key not in table:
                raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
            return table[key]

        return call

    stand_ins = {
        "nvmlInit": lambda: None,
        "nvmlShutdown": lambda: None,
        "nvmlDeviceGetCount": lambda: 3,
        "nvmlDeviceGetHandleByIndex": look_up({(0,): "GPU-a", (2,): "GPU-c"}),
        "nvmlDeviceGetMigMode": look_up({("GPU-c",): [1, 1]}),
        "nvmlDeviceGetMaxMigDeviceCount": lambda _: 7,
        "nvmlDeviceGetMigDeviceHandleByIndex": look_up({("GPU-c", 0): "MIG-x", ("GPU-c", 2): "MIG-y"}),
        "nvmlDeviceGetUUID": str,
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(pynvml, name, stand_in)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert devices() == ["GPU-a", "MIG-x", "MIG-y"]


def test_slots_split_the_cores_unless_the_user_has(monkeypatch):
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    assert plan_slots(1, 0)[0].environment["MKL_NUM_THREADS"] == str(usable_cores())
    assert plan_slots(usable_cores() + 1, 0)[0].environment["OMP_NUM_THREADS"] == "1"
    monkeypatch.setenv("OMP_NUM_THREADS", "37")
    assert plan_slots(2, 0)[0].environment["MKL_NUM_THREADS"] == "37"


def test_only_a_shared_gpu_is_claimed_bit_by_bit_unless_the_user_says(monkeypatch):
    def preallocates(per_trial):
        return plan_slots(None, per_trial)[0].environment.get("XLA_PYTHON_CLIENT_PREALLOCATE")

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE", raising=False)
    assert [preallocates(each) for each in (None, 1, 0.5)] == [None, None, "false"]
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "true")
    assert preallocates(0.5) == "true"


def test_each_slot_runs_on_its_own_gpu_which_the_attempt_records(client):
    script = """
        gpu = os.environ["CUDA_VISIBLE_DEVICES"]
        note(gpu); wait_for("5"); wait_for("2")
        assert "GRASPD_TOKEN" not in os.environ
        print(f"value={gpu}")
    """
    graspd("worker", write_study(script, max_trials=2), env=os.environ | {"CUDA_VISIBLE_DEVICES": "5,2"})
    trials = list(client.study("s").trials())
    assert sorted((trial.value, trial.attempts[0].gpus) for trial in trials) == [(2, ["2"]), (5, ["5"])]
    assert all(trial.attempts[0].host == os.uname().nodename for trial in trials)
