"""Commands on whole studies."""

from typing import Annotated

import typer

from graspd_cli import summary
from graspd_cli.options import (
    Db,
    Json,
    NewCommand,
    OnlyStudy,
    StudyArgument,
    StudyFileArgument,
    connect,
    is_study_file,
    open_study,
    study_name,
)
from graspd_cli.output import duration, print_json, print_table, printable

commands = typer.Typer()

_RUNNING_SHOWN = 20


@commands.command()
def create(
    file: StudyFileArgument,
    start_from: Annotated[str | None, typer.Option("--from", metavar="STUDY", help="Import its results.")] = None,
    new_command: NewCommand = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Create a study from its file."""
    from graspd.studyfile import load_study

    spec = load_study(file).spec
    with connect(db, create=True) as client:
        source = client.study(other).info() if (other := study_name(start_from)) else None
        study = client.create_study(spec, revert=True, new_command=new_command)
        added = study.start_from(source.name) if source else None
        info = study.info()
    if as_json:
        return print_json(info)
    print(*summary.headline(info), sep="\n")
    if added:
        print(f"Imported {len(added.numbers)} results; {len(added.skipped)} did not fit or were there already")


@commands.command()
def apply(
    file: StudyFileArgument,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only check the edit and show it.")] = False,
    new_command: NewCommand = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Edit a study to match its file, keeping its trials."""
    from graspd.studyfile import load_study

    spec = load_study(file).spec
    with connect(db) as client:
        applied = client.apply(spec, dry_run=dry_run, new_command=new_command)
    if as_json:
        return print_json(applied)
    for change in applied.difference:
        print(printable(change.describe()))
    if not applied.difference:
        print("The study matches the file already.")
    else:
        print("Without --dry-run, this edit would be made." if dry_run else summary.headline(applied.study)[0])


@commands.command("list")
def list_studies(
    search: Annotated[str, typer.Argument(help="Only those with this in their name.")] = "",
    recent: Annotated[int | None, typer.Option(min=0, help="Only the latest so many, and all that run.")] = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """List the studies."""
    with connect(db, read_only=True) as client:
        studies = client.studies(search=search, recent=recent)
    if as_json:
        return print_json(studies)
    print_table(
        ("name", "state", "trials", "running", "failed", "best", "last result"),
        (
            (
                info.name,
                info.state,
                f"{info.spent}/{info.spec.max_trials or '-'}",
                info.counts.running,
                info.counts.failed,
                info.best.value if info.best else "",
                f"{duration(info.now - info.progressed_at)} ago" if info.progressed_at else "",
            )
            for info in studies
        ),
    )


@commands.command()
def status(name: OnlyStudy = None, db: Db = None, as_json: Json = False) -> None:
    """Show a study's progress, its best trial and what is running."""
    from graspd.analysis import StudyStatus

    with open_study(name, db, read_only=True) as study:
        info = study.info()
        if as_json:
            return print_json(StudyStatus(**dict(info), advice=study.advice()))
        print(*summary.headline(info), *summary.result(study, info), sep="\n")
        if running := list(study.trials("running", limit=_RUNNING_SHOWN)):
            print(f"Running: {info.counts.running}")
            for trial in running:
                attempt = trial.attempts[-1]
                held = "leased" if attempt.expires_at else "held until told or released"
                if attempt.expires_at and attempt.expires_at < info.now:
                    held = "its lease has run out"
                where = f" on {printable(attempt.worker)}" if attempt.worker else ""
                print(f"  trial {trial.number}{where} for {duration(info.now - attempt.started_at)}, {held}")
        for advice in study.advice():
            print(*summary.advice(advice, name if name and is_study_file(name) else None), sep="\n")


@commands.command()
def pause(name: OnlyStudy = None, db: Db = None) -> None:
    """Hand out no more trials. Running ones finish."""
    with open_study(name, db) as study:
        print(summary.headline(study.pause())[0])


@commands.command()
def resume(name: OnlyStudy = None, db: Db = None) -> None:
    """Continue a paused study."""
    with open_study(name, db) as study:
        print(summary.headline(study.resume())[0])


@commands.command()
def delete(
    name: StudyArgument,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    db: Db = None,
) -> None:
    """Delete a study and all its trials."""
    with open_study(name, db) as study:
        trials = sum(count for _, count in study.info().counts)
        if trials and not yes:
            typer.confirm(f"Delete {study.name} and its {trials} trials for good (--yes skips this)?", abort=True)
        study.delete()
        print(f"Deleted {study.name}")
