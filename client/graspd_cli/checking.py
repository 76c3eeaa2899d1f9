"""Commands that show what a trial does."""

import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from graspd.errors import GraspdError, Invalid, NotFound
from graspd_cli import worker_options as shared
from graspd_cli.options import Db, StudyFileArgument, open_study
from graspd_cli.output import duration, pairs, printable
from graspd_cli.progress import indented

if TYPE_CHECKING:
    from graspd import Study
    from graspd.spec import StudySpec
    from graspd.wire import Assignment

commands = typer.Typer()


class _Steps:
    """Stands where a lease would, and shows what it would send."""

    stop_reason: str | None = None

    def report(self, step: int, metrics: dict[str, float]) -> None:
        print(f"Step {step}: {pairs(metrics)}", flush=True)

    def await_verdict(self) -> None:
        pass


@commands.command(cls=shared.TakesCommand)
def check(
    context: typer.Context,
    file: StudyFileArgument,
    gpus_per_trial: shared.GpusPerTrial = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Stop after showing the command.")] = False,
) -> None:
    """Validate a study file, show its command, run one trial and show what was parsed. Nothing is stored."""
    from graspd_worker.flags import Shutdown
    from graspd_worker.hardware import plan_slots
    from graspd_worker.job import Source
    from graspd_worker.metrics import Syntax
    from graspd_worker.runner import Runner

    source = Source.from_file(file, shared.command_of(context))
    recipe, syntax, trial = source.recipe, Syntax(source.spec, source.recipe.run), _first_trial(source.spec)
    (slot,) = plan_slots(1, gpus_per_trial)
    shutdown = Shutdown(grace=1)
    with tempfile.TemporaryDirectory(prefix="graspd-check-") as directory, shutdown.on_signals():
        launch = recipe.launch(trial, Path(directory))
        print(printable(f"{file} is valid."), f"Params: {pairs(trial.params)}", sep="\n")
        print(f"Command: {printable(recipe.command_line(launch))}")
        for path, text in launch.files.items():
            print(printable(f"{path}:"), *indented(text, lines=200), sep="\n")
        if recipe.unused:
            print(printable(f"The command is never given {', '.join(recipe.unused)}"))
        print(f"GPUs: {', '.join(slot.gpus) or 'none'}", flush=True)
        if dry_run:
            return
        with closing(Runner(slot.environment, shutdown)) as runner:
            try:
                outcome = runner.run(recipe, syntax, launch, _Steps())
            except GraspdError as error:
                print(*indented(error.extra.get("log", "")), sep="\n")
                raise GraspdError(f"cannot start the trial: {error}") from None
    if shutdown.signal:
        raise typer.Exit(128 + shutdown.signal)
    if outcome.log:
        print("The end of its output:", *indented(outcome.log), sep="\n")
    if outcome.is_failure(syntax.needed):
        cause = f"({outcome.cause}): {outcome.error}" if outcome.error else f"(non_finite): {pairs(outcome.metrics)}"
        raise GraspdError(f"the trial failed {cause}")
    print(f"Result: {pairs(outcome.metrics)}, in {duration(outcome.seconds)}")


def _first_trial(spec: "StudySpec") -> "Assignment":
    import graspd

    with graspd.open() as client:
        return client.create_study(spec).ask().trials[0]


@commands.command()
def logs(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="[STUDY] [TRIAL]", help="Default: the only study, and its last failed trial."),
    ] = None,
    trials_dir: shared.TrialsDir = shared.TRIALS_DIR,
    db: Db = None,
) -> None:
    """Show how a trial ended, and its output: all of it if the log is on this machine, or else its end."""
    from graspd_worker.recipe import log_file, study_directory
    from graspd_worker.transcript import as_shown, clean

    names = list(arguments or ())
    number = int(names.pop()) if names and names[-1].isdecimal() else None
    if len(names) > 1:
        raise Invalid("give a study and a trial's number")
    with open_study(names[0] if names else None, db, read_only=True) as study:
        info = study.info()
        trial = study.trial(_of_interest(study) if number is None else number)
    ending = f" ({trial.cause}): {trial.error}" if trial.cause else f": {trial.stop_reason}" * bool(trial.stop_reason)
    notes = [f"Trial {trial.number}, {trial.state}{ending}"]
    for attempt in trial.attempts:
        where = f" on {attempt.host}" * bool(attempt.host) + f" with {','.join(attempt.gpus)}" * bool(attempt.gpus)
        notes.append(f"  {attempt.state}{where}, {duration((attempt.ended_at or info.now) - attempt.started_at)}")
    print(*map(printable, notes), sep="\n", flush=True)
    path = log_file(study_directory(trials_dir, info.name, info.id), trial.number)
    # The file here may be that of an earlier attempt, and the last may have run on another machine.
    whole = False
    if path.exists():
        with path.open("rb") as file:
            for line in file:
                whole |= bool(trial.attempts) and line.startswith(b"--- ") and trial.attempts[-1].id.encode() in line
                print(printable(as_shown(clean(line))[0]))
    if not whole and trial.log:
        print(*map(printable, as_shown(clean(trial.log.encode()))), sep="\n")
    elif not whole:
        print(printable(f"It has sent no output, and its log is not at {path}"), file=sys.stderr)


def _of_interest(study: "Study") -> int:
    """The last trial that failed, or else the last that has started."""
    for state in ("failed", None):
        for trial in study.trials(state, where=["started_at>0"], sort="-number", limit=1):
            return trial.number
    raise NotFound(f"no trial of {study.name} has run")
