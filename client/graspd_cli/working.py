"""Commands that run trials."""

import sys
import time
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from graspd import environment
from graspd.errors import GraspdError, Invalid, Unavailable
from graspd_cli import summary, tuning
from graspd_cli import worker_options as shared
from graspd_cli.dashboard import invitation, login_link
from graspd_cli.options import Db, NewCommand, StudyFileArgument, is_study_file
from graspd_cli.output import printable
from graspd_cli.progress import Journal, Progress, indented

if TYPE_CHECKING:
    from graspd import Client, Study
    from graspd.analysis import Advice
    from graspd.wire import StudyInfo
    from graspd_worker.hardware import Slot
    from graspd_worker.job import Job
    from graspd_worker.pool import Pool

commands = typer.Typer()

_WORTH_ADVICE = 30  # seconds that a study has run; working advice out can take one


@commands.command(cls=shared.TakesCommand)
def run(
    context: typer.Context,
    file: StudyFileArgument,
    slots: shared.Slots = None,
    gpus_per_trial: shared.GpusPerTrial = None,
    db: Db = None,
    host: Annotated[str, typer.Option(help="0.0.0.0 lets other machines' workers join.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 0,
    new_command: NewCommand = False,
    trials_dir: shared.TrialsDir = shared.TRIALS_DIR,
    max_time: shared.MaxTime = None,
    grace: shared.Grace = shared.GRACE_SECONDS,
    lease: shared.Lease = 10,  # short, since after a kill the next run waits this long for the trials that ran
) -> None:
    """Run a study here, coordinator and workers both. Run it again to resume."""
    from graspd_worker.flags import Shutdown
    from graspd_worker.hardware import plan_slots
    from graspd_worker.job import Job, Source
    from graspd_worker.pool import Limits, Pool

    limits, shutdown = Limits(lease, max_time=max_time), Shutdown(grace)
    source = Source.from_file(file, shared.command_of(context))
    plan = plan_slots(slots, gpus_per_trial)
    with _coordinator(db, host, port) as client:
        study = client.create_study(source.spec, revert=True, new_command=new_command)
        job = Job(study, source.recipe, trials_dir)
        pool = Pool([job], plan, limits, shutdown)
        if study.resume().state == "done":
            job.close()
        else:
            _introduce([job], plan)
            url, _ = client.connection.credentials()
            print(invitation(sys.stderr, url, lambda: login_link(client, study.name)), file=sys.stderr)
            tuning.resume_collecting()
            with shutdown.on_signals(), closing(Progress(study)) as progress:
                pool.run(progress.settled, progress.tick)
        _raise_errors(pool)
        info = study.info()
        print(*summary.headline(info), *summary.result(study, info), *_reproduction(job, info), sep="\n")
        for advice in _closing_advice(study, info):
            print(*summary.advice(advice, str(file)), sep="\n")
    if info.state != "done":
        print("The same command resumes it.", file=sys.stderr)
    _exit(pool)
    if not info.counts.complete:
        raise GraspdError("no trial succeeded; `graspd logs` shows why, and the same command tries them again")


@commands.command(cls=shared.TakesCommand)
def worker(
    context: typer.Context,
    studies: Annotated[list[str], typer.Argument(metavar="STUDY...", help="Study files, or a name and a command.")],
    slots: shared.Slots = None,
    gpus_per_trial: shared.GpusPerTrial = None,
    new_command: NewCommand = False,
    trials_dir: shared.TrialsDir = shared.TRIALS_DIR,
    exit_idle: shared.ExitIdle = None,
    max_time: shared.MaxTime = None,
    grace: shared.Grace = shared.GRACE_SECONDS,
    lease: shared.Lease = 60,
    wait: Annotated[float, shared.duration_option("--wait", "How long to wait for the coordinator at the start.")] = 0,
    study_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the file's paths start, if not in its own folder.")
    ] = None,
) -> None:
    """Run trials for a coordinator until the studies are done. A study's file creates it if need be."""
    from graspd import Client
    from graspd_worker.flags import Shutdown
    from graspd_worker.hardware import plan_slots
    from graspd_worker.job import Job, Source
    from graspd_worker.pool import Limits, Pool

    command = shared.command_of(context, len(studies))
    limits, shutdown = Limits(lease, exit_idle, max_time), Shutdown(grace)
    sources = [Source.from_file(Path(each), command, study_dir) for each in studies if is_study_file(each)]
    plan = plan_slots(slots, gpus_per_trial)
    with Client() as client:
        _await_coordinator(client, wait)
        sources += [Source.from_name(client, each, command) for each in studies if not is_study_file(each)]
        if len({source.spec.name for source in sources}) < len(sources):
            raise Invalid("two of these files name the same study")
        jobs = [
            Job(client.create_study(source.spec, new_command=new_command), source.recipe, trials_dir)
            for source in sources
        ]
        pool = Pool(jobs, plan, limits, shutdown)
        _introduce(jobs, plan)
        tuning.resume_collecting()
        with shutdown.on_signals():
            pool.run(Journal(name_studies=len(jobs) > 1).settled)
    _raise_errors(pool)
    why = "told to leave" if shutdown.signal else "idle" if shutdown.reason == "idle" else "nothing is left to run"
    print(f"Leaving: {'out of time' if pool.out_of_time else why}", file=sys.stderr)
    _exit(pool)


def _coordinator(db: str | None, host: str, port: int) -> AbstractContextManager["Client"]:
    from graspd import Client
    from graspd.owner import DEFAULT_DB

    if db is None and environment.url():
        return Client()
    from graspd_server.embedded import open_database
    from graspd_server.service import Settings

    tuning.prepare_to_coordinate()
    return open_database(db or DEFAULT_DB, Settings(host, port, environment.token()))


def _await_coordinator(client: "Client", seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            client.connection.request("GET", "/healthz")
            return
        except Unavailable:
            time.sleep(1)


def _introduce(jobs: "list[Job]", plan: "list[Slot]") -> None:
    gpus = {gpu for slot in plan for gpu in slot.gpus}
    where = f"{len(gpus)} GPU{'s' * (len(gpus) > 1)}" if gpus else "the CPU"
    for job in jobs:
        started = f"Running {job.study.name} in {len(plan)} slot{'s' * (len(plan) > 1)} on {where}"
        print(printable(f"{started}, to {summary.aim(job.spec)}; logs are in {job.directory}"), file=sys.stderr)
        for warning in job.recipe.warnings:
            print(printable(warning), file=sys.stderr)


def _closing_advice(study: "Study", info: "StudyInfo") -> "list[Advice]":
    if info.state == "done" and info.counts.complete and info.elapsed >= _WORTH_ADVICE:
        return study.advice()
    return [each for each in study.advice() if each.kind == "imports"] if summary.imported(info) else []


def _reproduction(job: "Job", info: "StudyInfo") -> list[str]:
    from graspd.wire import Assignment

    if info.best is None or info.best.origin == "import":
        return []
    best = Assignment(number=info.best.number, attempt="again", params=info.best.params, seed=info.best.seed)
    try:
        launch = job.recipe.launch(best, job.directory)
    except Invalid:  # it was run from another version of the file
        return []
    if launch.files:  # it may have run on another machine
        launch.prepare()
    return ["To reproduce it:", f"  {printable(job.recipe.command_line(launch))}"]


def _raise_errors(pool: "Pool") -> None:
    errors = [job.error for job in pool.jobs if job.error]
    for error in errors:
        for line in indented(error.extra.get("log", "")):
            print(line, file=sys.stderr)
    if errors:
        raise GraspdError("; ".join(map(str, errors)))


def _exit(pool: "Pool") -> None:
    """A scheduler must be able to tell a worker that was cut short from one whose work is done."""
    from graspd_worker.pool import OUT_OF_TIME

    if pool.shutdown.signal:
        raise typer.Exit(128 + pool.shutdown.signal)
    if pool.out_of_time:
        raise typer.Exit(OUT_OF_TIME)
