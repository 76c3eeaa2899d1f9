"""A Slurm job array of workers."""

import hashlib
import os
import secrets
import shlex
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from graspd.client import Client
from graspd.environment import without_secrets
from graspd.errors import Forbidden, GraspdError, Invalid, Unauthorized
from graspd.owner import state_directory
from graspd.wire import IssuedToken, NewToken
from graspd_worker.pool import OUT_OF_TIME

# On top of the grace period: for the worker to give its trials back, and the job to requeue itself.
_MARGIN_SECONDS = 20

_SCRIPT = """\
#!/bin/sh
{directives}

cd {cwd} || exit
export GRASPD_URL={url}
[ -n "$GRASPD_TOKEN" ] || GRASPD_TOKEN=$(cat {token_file}) || exit
export GRASPD_TOKEN

# Leave in good time before the allocation ends.
task=${{SLURM_ARRAY_JOB_ID}}_$SLURM_ARRAY_TASK_ID
end=$(SLURM_TIME_FORMAT=%s squeue --noheader --jobs="$task" --format=%e)
case $end in
    '' | *[!0-9]*) limit= ;;
    *)
        left=$((end - $(date +%s)))
        limit=--max-time=$((left > 2 * {margin} ? left - {margin} : left / 2))
        ;;
esac

{worker} $limit {command}&
worker=$!

# Slurm kills what is left as soon as this script ends, so it waits while the trials save their work.
trap 'kill -TERM $worker 2>/dev/null' TERM INT
while
    wait $worker
    status=$?
    kill -0 $worker 2>/dev/null
do :; done

if [ $status -eq {out_of_time} ] && [ "${{SLURM_RESTART_COUNT:-0}}" -lt {requeues} ]; then
    scontrol requeue "$task"
fi
exit $status
"""


@dataclass(frozen=True)
class Array:
    name: str
    url: str
    worker: Sequence[str]
    """The arguments of `graspd worker`."""
    command: Sequence[str]
    jobs: int
    logs: Path
    grace: float
    requeues: int
    options: Sequence[str]
    """More options for sbatch, each one word such as --time=4:00:00."""

    def script(self) -> str:
        output = str(self.logs).replace("%", "%%") + "/slurm-%A_%a.log"
        options = [
            f"--job-name=graspd-{self.name}",
            f"--array=0-{self.jobs - 1}",
            "--nodes=1",
            "--ntasks=1",
            "--requeue",
            f"--output={output}",
            "--open-mode=append",
            *self.options,
        ]
        return _SCRIPT.format(
            directives="\n".join(map(_directive, options)),
            cwd=shlex.quote(os.getcwd()),
            url=shlex.quote(self.url),
            token_file=shlex.quote(str(token_file(self.url))),
            margin=round(self.grace + _MARGIN_SECONDS),
            worker=shlex.join([sys.executable, "-P", "-m", "graspd_cli", "worker", *self.worker]),
            command=f"-- {shlex.join(self.command)} " if self.command else "",
            out_of_time=OUT_OF_TIME,
            requeues=self.requeues,
        )


def _directive(option: str) -> str:
    name, equals, value = option.partition("=")
    if not (name.startswith("-") and option.isprintable()) or set(option) & set('"\\') or " " in name:
        raise Invalid(f'{option!r} cannot be an sbatch option; write it as --name=value, with no " or \\')
    return f"#SBATCH {name}{equals}" + (f'"{value}"' if set(value) & set(" #'") else value)


def token_file(url: str) -> Path:
    return state_directory() / f"slurm-{hashlib.sha256(url.encode()).hexdigest()[:16]}.token"


def store_token(client: Client, url: str) -> None:
    """Leave a token that can only run trials where the user's jobs can read it, and nobody else."""
    path = token_file(url)
    address, ours = client.connection.credentials()
    with suppress(FileNotFoundError, Unauthorized), Client(address, path.read_text() or "none") as earlier:
        earlier.studies()
        return
    try:
        wanted = NewToken(name=f"slurm-{secrets.token_hex(4)}", role="worker")
        token = IssuedToken.model_validate_json(client.connection.request("POST", "/v1/tokens", wanted)).token
    except Forbidden:  # ours is no more than a worker's already
        token = ours
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.touch(0o600)
    path.write_text(token)


def submit(script: str) -> str:
    """Returns the job's id."""
    # Slurm stores a job's environment, and may copy it to its accounting database.
    done = subprocess.run(["sbatch", "--parsable"], input=script, env=without_secrets(), capture_output=True, text=True)
    if done.returncode:
        raise GraspdError("; ".join(done.stderr.splitlines()[:3]) or "sbatch failed")
    return done.stdout.strip().partition(";")[0]
