"""The command that shows a trial's output."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from graspd.errors import Invalid, NotFound
from graspd_cli import worker_options as shared
from graspd_cli.options import Db, open_study
from graspd_cli.output import duration, printable

if TYPE_CHECKING:
    from graspd import Study

commands = typer.Typer()


@commands.command()
def logs(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="[STUDY] [TRIAL]", help="Default: the only study, and its last failed trial."),
    ] = None,
    trials_dir: shared.TrialsDir = shared.TRIALS_DIR,
    db: Db = None,
) -> None:
    """Show how a trial ended, and its output. If its log is on another machine, only the end is shown."""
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
