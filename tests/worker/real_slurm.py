"""`graspd slurm` on real Slurm. Only scripts/test-slurm runs this, as it needs root."""

import os
import re
import socket
import stat
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from graspd_worker.slurm import token_file
from tests.support import TOKEN, eventually, free_port, graspd
from tests.worker.support import attempts, noted, write_study

# A requeued job waits for cred_expire seconds, which is 120 by default.
CONFIGURATION = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={controller_port}
SlurmdPort={node_port}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthInfo=socket={root}/munge.socket,cred_expire=5
StateSaveLocation={root}/state
SlurmdSpoolDir={root}/spool
SlurmctldPidFile={root}/slurmctld.pid
SlurmdPidFile={root}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 Gres=gpu:2
PartitionName=main Nodes=localhost Default=YES State=UP
"""

# It saves on SIGTERM, and then looks just like a trial that has finished with a fine loss.
SCRIPT = """
    number, checkpoint = os.environ["GRASPD_TRIAL_NUMBER"], Path(os.environ["GRASPD_TRIAL_DIR"], "checkpoint")
    if checkpoint.exists() or os.path.exists("go"):
        sys.exit(print(f"value={1 if checkpoint.exists() else 2}"))

    def save(*_):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        time.sleep(1)
        checkpoint.touch()
        sys.exit(print("value=0.001"))

    signal.signal(signal.SIGTERM, save)
    note(f"started{number}", os.environ["CUDA_VISIBLE_DEVICES"])
    time.sleep(300)
"""


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


@pytest.fixture(scope="module", autouse=True)
def _cluster():
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        host = socket.gethostname().partition(".")[0]
        ports = {"controller_port": free_port(), "node_port": free_port()}
        (root / "slurm.conf").write_text(CONFIGURATION.format(root=root, host=host, **ports))
        (root / "gres.conf").write_text(f"Name=gpu File={root}/gpu[0-1]\n")
        for index in range(2):
            os.mknod(root / f"gpu{index}", stat.S_IFCHR | 0o600, os.stat(os.devnull).st_rdev)
        for name in ("state", "spool"):
            (root / name).mkdir()
        (root / "munge.key").write_bytes(os.urandom(128))
        (root / "munge.key").chmod(0o600)
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("SLURM_CONF", str(root / "slurm.conf"))

        def daemon(*command):
            process = stack.enter_context(subprocess.Popen(command))
            stack.callback(process.terminate)
            return psutil.Process(process.pid)

        files = (f"--{name}-file={root}/munge.{name}" for name in ("key", "pid", "seed"))
        daemon("munged", "--foreground", "--force", f"--socket={root}/munge.socket", *files)
        eventually((root / "munge.socket").exists)
        daemons = [daemon("slurmctld", "-D"), daemon("slurmd", "-D", "-N", "localhost")]
        eventually(lambda: subprocess.run(["sinfo", "-ho%t"], capture_output=True).stdout == b"idle\n", 60)
        listening = {c.laddr.ip for each in daemons for c in each.net_connections() if c.status == "LISTEN"}
        assert all(address.startswith("127.") for address in listening), listening
        yield


@pytest.fixture
def submit(url):
    def submit(file, *options):
        return re.search(r"job (\d+)", graspd("slurm", file, "--url", url, *options).stdout)[1]

    yield submit
    slurm("scancel", "--partition=main")
    eventually(is_empty, 60)


def is_empty():
    return not slurm("squeue", "--noheader")


def test_requeue_and_cancel_in_mid_trial_lose_nothing(client, url, submit):
    file, study = write_study(SCRIPT, max_trials=6), client.study("s")
    job = submit(file, "--jobs", 2, "--gpus", 1)
    assert {noted("started0"), noted("started1")} == {"0", "1"}
    shown = slurm("scontrol", "write", "batch_script", job, "-") + slurm("ps", "-ewwo", "args")
    assert "graspd_cli worker" in shown
    assert token_file(url).read_text() not in shown
    assert TOKEN not in shown

    slurm("scontrol", "requeue", job)
    eventually(lambda: Path("started2").exists() and Path("started3").exists(), 150)
    eventually(lambda: study.info().counts.complete == 2)
    slurm("scancel", job)
    eventually(is_empty, 60)
    assert study.info().counts.queued == 2

    Path("go").touch()
    submit(file, "--gpus", 2)
    eventually(is_empty, 90)
    trials = list(study.trials())
    assert [trial.value for trial in trials] == [1, 1, 1, 1, 2, 2]
    assert [set(attempts(trial)) for trial in trials] == [{"released", "complete"}] * 4 + [{"complete"}] * 2


def test_a_job_that_runs_out_of_time_requeues_itself(client, submit):
    submit(write_study(SCRIPT), "--time", "1m", "--grace", 10)
    noted("started0")
    eventually(lambda: client.study("s").trial(0).attempts[0].state == "released", 60)
    eventually(is_empty, 120)
    trial = client.study("s").trial(0)
    assert (trial.value, attempts(trial)) == (1, ["released", "complete"])
