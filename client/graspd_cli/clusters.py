"""Commands that put workers on a cluster."""

import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from graspd import environment
from graspd.errors import Invalid, NotFound
from graspd_cli import worker_options as shared
from graspd_cli.options import NewCommand, StudyFileArgument
from graspd_cli.output import printable

if TYPE_CHECKING:
    from graspd import Client

commands = typer.Typer()

Gpus = Annotated[int, typer.Option(min=0, help="GPUs for each worker.")]
Url = Annotated[str | None, typer.Option(help="The coordinator's address as the workers see it.")]

_LABEL = r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?"
_QUANTITY = r"\d+(\.\d+)?(m|k|[MGT]|[KMGT]i)?"


@commands.command(cls=shared.TakesCommand)
def slurm(
    context: typer.Context,
    files: Annotated[list[Path], typer.Argument(metavar="STUDY.yaml...", help="The studies to serve.")],
    jobs: Annotated[int, typer.Option(min=1, help="Jobs in the array, each one worker on one node.")] = 1,
    gpus: Gpus = 0,
    slots: shared.Slots = None,
    gpus_per_trial: shared.GpusPerTrial = None,
    cpus: Annotated[int | None, typer.Option(min=1, help="Cores for each worker. Default: one a slot.")] = None,
    time: Annotated[str | None, typer.Option(help="Each job's time limit, as 4h or 4:00:00.")] = None,
    partition: Annotated[str | None, typer.Option(help="The partition to submit to.")] = None,
    sbatch: Annotated[list[str] | None, typer.Option(metavar="OPTION", help="Such as --sbatch=--mem=64G.")] = None,
    requeues: Annotated[int, typer.Option(min=0, help="How often a job that runs out of time requeues itself.")] = 20,
    url: Url = None,
    new_command: NewCommand = False,
    trials_dir: shared.TrialsDir = shared.TRIALS_DIR,
    exit_idle: shared.ExitIdle = 600,
    grace: shared.Grace = shared.GRACE_SECONDS,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the script, and change nothing.")] = False,
) -> None:
    """Submit a requeueable Slurm job array of workers."""
    from graspd import Client
    from graspd_worker import slurm as cluster
    from graspd_worker.job import Source

    command = shared.command_of(context, studies=len(files))
    sources = [Source.from_file(file, command) for file in files]
    options, slots = _worker_options(gpus, slots, gpus_per_trial, grace)
    wanted = {"gres": gpus and f"gpu:{gpus}", "cpus-per-task": cpus or slots, "time": _minutes(time)}
    with Client(retry_seconds=10) as client:
        address = _address(client, url)
        array = cluster.Array(
            name=sources[0].spec.name,
            url=address,
            worker=[
                *(str(file.absolute()) for file in files),
                *options,
                f"--exit-idle={exit_idle:.0f}",
                f"--trials-dir={trials_dir.absolute()}",
            ],
            command=command,
            jobs=jobs,
            logs=trials_dir.absolute(),
            grace=grace,
            requeues=requeues,
            options=[f"--{key}={each}" for key, each in (wanted | {"partition": partition}).items() if each]
            + (sbatch or []),
        )
        script = array.script()
        if dry_run:
            print(script, end="")
            return print("To submit this yourself, first export GRASPD_TOKEN and make the log folder.", file=sys.stderr)
        if not shutil.which("sbatch"):
            raise NotFound("sbatch is not on the PATH; run this on a login node, or see the script with --dry-run")
        for source in sources:
            client.create_study(source.spec, revert=True, new_command=new_command)
        cluster.store_token(client, address)
    trials_dir.mkdir(parents=True, exist_ok=True)
    job = cluster.submit(script)
    print(printable(f"Submitted job {job}, an array of {jobs}; its logs are {trials_dir}/slurm-{job}_*.log"))


@commands.command(cls=shared.TakesCommand)
def k8s(
    context: typer.Context,
    file: StudyFileArgument,
    image: Annotated[str, typer.Option(help="It holds graspd and your code.")] = "graspd",
    pods: Annotated[int, typer.Option(min=1, help="Workers at once.")] = 1,
    gpus: Gpus = 1,
    slots: shared.Slots = None,
    gpus_per_trial: shared.GpusPerTrial = None,
    cpu: Annotated[str | None, typer.Option(help="Each pod's request, such as 8.")] = None,
    memory: Annotated[str | None, typer.Option(help="Each pod's request, such as 32Gi.")] = None,
    workdir: Annotated[str | None, typer.Option(help="What stands for the study file's folder in the image.")] = None,
    claim: Annotated[str | None, typer.Option(help="A shared volume claim for checkpoints and logs.")] = None,
    secret: Annotated[str, typer.Option(help="The Secret whose key `token` holds the token.")] = "graspd",
    namespace: Annotated[str | None, typer.Option(help="Default: kubectl's.")] = None,
    url: Url = None,
    grace: shared.Grace = shared.GRACE_SECONDS,
) -> None:
    """Print a Kubernetes Job of workers, for `kubectl apply -f -`."""
    from graspd_worker.job import Source
    from graspd_worker.kubernetes import Deployment

    command = shared.command_of(context)
    forms = {"secret": _LABEL, "claim": _LABEL, "namespace": _LABEL, "cpu": _QUANTITY, "memory": _QUANTITY}
    for option, form in (forms | {"image": r"\S+", "workdir": "/.*"}).items():
        if (given := context.params[option]) is not None and not re.fullmatch(form, given):
            raise Invalid(f"--{option}: Kubernetes does not accept {given!r}")
    if url is None:
        url = environment.url()
        url = url if url and not _is_loopback(url) else "http://graspd:8750"
        print(printable(f"The pods will look for the coordinator at {url}; --url changes that."), file=sys.stderr)
    deployment = Deployment(
        name=Source.from_file(file, command).spec.name,
        file=file,
        url=_checked(url),
        worker=_worker_options(gpus, slots, gpus_per_trial, grace)[0],
        command=command,
        image=image,
        pods=pods,
        gpus=gpus,
        requests={key: value for key, value in {"cpu": cpu, "memory": memory}.items() if value},
        grace=grace,
        secret=secret,
        workdir=workdir,
        claim=claim,
        namespace=namespace,
    )
    print(deployment.manifest(), end="")


def _worker_options(gpus: int, slots: int | None, gpus_per_trial: float | None, grace: float) -> tuple[list[str], int]:
    """Also returns the number of slots. What cannot fit is refused now, not after hours in the queue."""
    from graspd_worker.hardware import share_gpus

    if gpus_per_trial and not gpus:
        raise Invalid("--gpus-per-trial needs --gpus, the number that each worker asks for")
    # With none asked for, a node's GPUs are other people's.
    per_trial = (1 if gpus_per_trial is None else gpus_per_trial) if gpus else 0
    slots = len(share_gpus(list(map(str, range(gpus))), slots, per_trial))
    return [f"--slots={slots}", f"--gpus-per-trial={per_trial:g}", f"--grace={grace:g}", "--wait=10m"], slots


def _minutes(time: str | None) -> str | None:
    from graspd.fields import seconds

    if time is None or re.fullmatch(r"[\d:-]+|(?i:unlimited|infinite)", time):
        return time
    try:
        return str(int(-(-seconds(time) // 60)))
    except ValueError as error:
        raise Invalid(f"--time: {error}") from None


def _address(client: "Client", given: str | None) -> str:
    from graspd.owner import find_owner_file, live_owner

    if given:
        return _checked(given)
    url, _ = client.connection.credentials()
    path = find_owner_file(url)
    if owner := path and live_owner(path):
        url = owner.url
    if _is_loopback(url):
        raise Invalid(
            f"other nodes cannot reach a coordinator at {url}: start it with `graspd serve --host 0.0.0.0`, "
            "or give the address that they should use with --url"
        )
    return url


def _checked(url: str) -> str:
    if not re.fullmatch(r"https?://[^\s/]\S*", url):
        raise Invalid(f"--url must start with http:// or https://, and name a host, not {url!r}")
    return url.rstrip("/")


def _is_loopback(url: str) -> bool:
    import ipaddress
    from urllib.parse import urlsplit

    with suppress(ValueError):
        if (host := urlsplit(url).hostname) == "localhost":
            return True
        address = ipaddress.ip_address(host or "")
        return address.is_loopback or address.is_unspecified
    return False
