"""What `slurm` and `k8s` write. scripts/test-slurm runs the former on real Slurm."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from graspd import Client
from graspd.errors import Forbidden
from graspd_worker import slurm
from graspd_worker.kubernetes import job_name
from tests.support import GRASPD, TOKEN, graspd
from tests.worker.support import noted, write_study

AWKWARD = "a b; $(touch x) '\" $$HOME"
RECORDS = "note('argv', sys.argv[1]); print('value=1')"


def test_the_slurm_script_runs_a_worker_with_a_token_that_it_does_not_show(client, url):
    command = [sys.executable, "s_job.py", AWKWARD]
    options = ["--url", url, "--jobs", 4, "--time", "1h30m", "--sbatch=--comment=two words"]
    script = graspd("slurm", write_study(RECORDS), *options, "--dry-run", "--", *command).stdout
    for directive in ("--array=0-3", "--requeue", "--time=90", '--comment="two words"'):
        assert f"\n#SBATCH {directive}\n" in script
    assert client.studies() == []

    slurm.store_token(client, url)
    token = slurm.token_file(url).read_text()
    slurm.store_token(client, url)
    assert slurm.token_file(url).read_text() == token
    assert stat.S_IMODE(slurm.token_file(url).stat().st_mode) == 0o600
    assert TOKEN not in script
    assert token not in script

    Path("squeue").write_text("#!/bin/sh\necho Unknown")
    Path("squeue").chmod(0o700)
    environment = {"PATH": f"{Path.cwd()}:{os.environ['PATH']}"}
    subprocess.run(["sh", "-c", script], env=environment, check=True)
    assert noted("argv") == AWKWARD
    with Client(url, token) as limited, pytest.raises(Forbidden):
        limited.study("s").delete()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "graspd serve --host 0.0.0.0"),
        (["--gpus", 2, "--gpus-per-trial", 4], "has 2 GPU"),
        (["--url", "http://login1:8750", "--partition", "a\nrm x"], "cannot be an sbatch option"),
    ],
)
def test_slurm_refuses_what_could_not_work(url, options, message):
    assert message in graspd("slurm", write_study(""), "--dry-run", *options, ok=False).stderr


def manifest(*arguments):
    text = graspd("k8s", *arguments).stdout
    Path("job.yaml").write_text(text)
    validate = [sys.executable, "-m", "kubernetes_validate", "--strict", "job.yaml"]
    assert "passed for resource job/" in subprocess.run(validate, capture_output=True, text=True).stdout
    assert TOKEN not in text
    return YAML(typ="safe", pure=True).load(f"%YAML 1.1\n---\n{text}")


def test_the_job_is_valid_and_asks_for_gpus_a_secret_and_a_grace_period(url):
    options = ["--gpus", 8, "--pods", 3, "--grace", "2m", "--claim", "no", "--memory", "32Gi", "--namespace", "ml"]
    job = manifest(write_study("", name="My_Study"), "--image", "lab/train:1", *options)
    pod = job["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    assert job["spec"]["parallelism"] == 3
    assert container["resources"]["limits"] == {"nvidia.com/gpu": 8}
    assert container["env"][1]["valueFrom"] == {"secretKeyRef": {"name": "graspd", "key": "token"}}
    assert container["env"][0]["value"] != url  # loopback, which is the pod's own
    assert pod["terminationGracePeriodSeconds"] > 120
    assert pod["volumes"][1]["persistentVolumeClaim"] == {"claimName": "no"}


def test_the_jobs_arguments_run_the_study_that_it_carries(client, url):
    template = manifest(write_study(RECORDS), "--gpus", 0, "--url", url, "--", sys.executable, "s_job.py", AWKWARD)
    template = template["spec"]["template"]
    # Do as the kubelet would, with this folder for the root.
    Path("etc/graspd").mkdir(parents=True)
    Path("etc/graspd/study.json").write_text(template["metadata"]["annotations"]["graspd/study"])
    arguments = [word.replace("$$", "$") for word in template["spec"]["containers"][0]["args"]]
    arguments = [word.replace("/etc/", "etc/").replace("=/graspd-trials", "=trials") for word in arguments]
    subprocess.run([*GRASPD, *arguments], check=True)
    assert noted("argv") == AWKWARD
    assert client.study("s").best.value == 1


def test_job_names_are_dns_labels_that_keep_studies_apart():
    names = [job_name(study) for study in ("a-b", "a_b", "A.b", "_", "x" * 100, "x" * 99)]
    assert len(set(names)) == 6
    assert all(
        len(name) <= 63 and name.replace("-", "").isalnum() and name == name.lower().strip("-") for name in names
    )
