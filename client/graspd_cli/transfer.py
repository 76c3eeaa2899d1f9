"""Commands that bring studies and results in, and take them out."""

import gc
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from graspd.errors import Conflict, Invalid, NotFound, Unavailable
from graspd_cli import summary
from graspd_cli.options import Db, OnlyStudy, connect, is_study_file, open_study
from graspd_cli.output import printable
from graspd_cli.trials import split_pairs

if TYPE_CHECKING:
    from graspd import Client, Study
    from graspd.spec import StudySpec
    from graspd.transfer.results import Results, Table

    Read = Callable[[StudySpec], Table]

commands = typer.Typer()

Source = StrEnum("Source", "csv jsonl archive optuna wandb")
Output = StrEnum("Output", "csv jsonl archive")
Decimal = StrEnum("Decimal", "point comma")

_SUFFIXES = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    ".graspd": "archive",
    **dict.fromkeys((".db", ".sqlite", ".sqlite3", ".log", ".journal"), "optuna"),
    **dict.fromkeys((".yaml", ".yml", ".json", ".toml"), "wandb"),
}


def _say(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)


def _print_file(text: str) -> None:
    with _writing(None) as file:
        file.write(text)


@contextmanager
def _without_collector() -> Iterator[None]:
    """An import keeps nearly all that it makes, which Python's collector would search again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@commands.command("import")
@_without_collector()
def import_(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE", help="A W&B sweep, Optuna's storage (a file or URL), CSV, JSON Lines or an archive."
        ),
    ],
    study: Annotated[
        str | None,
        typer.Argument(metavar="[STUDY]", help="The name or file of the study to add to, or a name for a new one."),
    ] = None,
    kind: Annotated[Source | None, typer.Option("--format", help="Default: by the file's extension.")] = None,
    column: Annotated[
        list[str] | None, typer.Option(metavar="HEADING=NAME", help="Read a column as this parameter or metric.")
    ] = None,
    decimal: Annotated[Decimal | None, typer.Option(help="A CSV's decimal mark, if its numbers leave doubt.")] = None,
    optuna_study: Annotated[str | None, typer.Option(metavar="NAME", help="Which one, if there are several.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check results and show notes; store nothing.")] = False,
    db: Db = None,
) -> None:
    """Bring in a W&B sweep, an Optuna study, results or an archive. It is all or nothing."""
    path = Path(source)
    match kind or ("optuna" if "://" in source else _SUFFIXES.get(path.suffix.lower())):
        case "wandb":
            from graspd.transfer.sweep import convert_sweep

            draft = convert_sweep(path, study)
            _say(draft.notes)
            _print_file(draft.to_yaml())
        case "optuna":
            _import_optuna(source, optuna_study, study, db, dry_run)
        case "archive":
            if dry_run:
                raise Invalid("--dry-run: an archive is checked only as it is imported")
            _import_archive(path, study, db)
        case "csv" | "jsonl" as table_kind:
            from graspd.transfer.columns import Columns
            from graspd.transfer.tables import read_csv, read_json_lines

            def read(spec: "StudySpec") -> "Table":
                columns = Columns(spec, dict(split_pairs(column or [])))
                if table_kind == "jsonl":
                    return read_json_lines(path, columns)
                return read_csv(path, columns, None if decimal is None else "," if decimal == "comma" else ".")

            _import_results(study, db, read, dry_run)
        case _ if not path.exists():
            raise NotFound(f"there is no file {source}; name what to import first, and then the study")
        case _:
            raise Invalid(f"{source}: its extension does not say what it is; pass --format")


def _exists(client: "Client", name: str) -> bool:
    try:
        client.study(name).info()
    except NotFound:
        return False
    return True


def _import_results(argument: str | None, db: str | None, read: "Read", dry_run: bool) -> None:
    from graspd.studyfile import load_study
    from graspd.transfer.results import read_results

    if argument and is_study_file(argument):
        spec = load_study(argument).spec
        with connect(db, create=True) as client:
            if not _exists(client, spec.name):
                return _start(client, spec, read, dry_run)
            if not dry_run:
                client.create_study(spec)  # refuses a file that differs from the study
    with open_study(argument, db) as study:
        try:
            spec = study.info().spec
        except NotFound as error:
            raise NotFound(f"{error}; to create it with these results, give its study file instead") from None
        results = read_results(read(spec), spec, study)
        if not dry_run:
            results.add_to(study)
    _report(results, dry_run)


def _start(client: "Client", spec: "StudySpec", read: "Read", dry_run: bool) -> None:
    """The study is made only once every row has been checked."""
    from graspd.transfer.results import read_results

    results = read_results(read(spec), spec)
    if not dry_run:
        study = client.create_study(spec)
        try:
            results.add_to(study)
        except Invalid:
            if not any(count for _, count in study.info().counts):
                study.delete()
            raise
    _report(results, dry_run)


def _report(results: "Results", dry_run: bool) -> None:
    left_out = "".join(f"; left out {count} ({reason})" for reason, count in results.left_out.items())
    verb = "Would import" if dry_run else "Imported"
    _say([*results.notes, f"{verb} {len(results.entries)} trials into {results.spec.name}{left_out}"])


def _import_optuna(source: str, which: str | None, argument: str | None, db: str | None, dry_run: bool) -> None:
    if not find_spec("optuna"):
        raise Invalid("reading Optuna's storage needs Optuna: pip install optuna")
    from graspd.transfer.optuna import draft_study, read_trials
    from graspd.transfer.optuna_storage import read_optuna

    found = read_optuna(source, which)
    read = partial(read_trials, found)
    with connect(db, create=True) as client:
        if not (argument and (is_study_file(argument) or _exists(client, argument))):
            draft = draft_study(found, argument)
            spec = draft.check()
            if _exists(client, spec.name):
                raise Conflict(f"study {spec.name} exists; after the storage, give its name to add to it, or a new one")
            _say(draft.notes)
            _start(client, spec, read, dry_run)
            return _print_file(draft.to_yaml())
    _import_results(argument, db, read, dry_run)


def _import_archive(path: Path, name: str | None, db: str | None) -> None:
    from graspd.wire import StudyInfo

    content = path.read_bytes()
    with connect(db, create=True) as client:
        # Sent once: a retry after a lost reply would find the name taken.
        reply = client.connection.request(
            "POST",
            "/v1/archives",
            content,
            params={"name": name} if name else None,
            headers={"Content-Type": "application/gzip"},
            wait=3600,
            retry_seconds=0,
        )
    print(*summary.headline(StudyInfo.model_validate_json(reply)), sep="\n")


@commands.command()
def export(
    name: OnlyStudy = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A .csv, .jsonl or .graspd file. Default: standard output.")
    ] = None,
    kind: Annotated[Output | None, typer.Option("--format", help="Default: by the extension, or else csv.")] = None,
    db: Db = None,
) -> None:
    """Write a study as CSV, JSON Lines or an archive. `graspd import` reads all three."""
    from graspd.transfer.export import write_csv, write_json_lines

    writers = {"csv": write_csv, "jsonl": write_json_lines, "archive": _write_archive}
    if name and not output and _SUFFIXES.get(Path(name).suffix.lower()) in writers:
        raise Invalid(f"{name} looks like the file to write; give it as --output {name}")
    suffix = output.suffix.lower() if output else ""
    chosen = kind or (_SUFFIXES.get(suffix) if suffix else "csv")
    if chosen not in writers or (suffix == ".tsv" and not kind):
        raise Invalid(f"{output}: give it the extension .csv, .jsonl or .graspd, or pass --format")
    if chosen == "archive" and output is None and sys.stdout.isatty():
        raise Invalid("an archive is not text; name a file with --output")
    with open_study(name, db, read_only=True) as study, _writing(output) as file:
        writers[chosen](study, file)


def _write_archive(study: "Study", file: TextIO) -> None:
    chunks = study.connection.download(f"{study.path}/archive")
    file.buffer.write(next(chunks))
    try:
        file.buffer.writelines(chunks)
    except Unavailable:
        raise Unavailable("the export broke off: the study was deleted, or the connection lost") from None


@contextmanager
def _writing(path: Path | None) -> Iterator[TextIO]:
    """A file appears only once it is whole, so a failed export leaves the one before."""
    text: dict[str, Any] = {"encoding": "utf-8", "newline": ""}
    if path is None:
        sys.stdout.reconfigure(**text)  # type: ignore[union-attr]
        yield sys.stdout
    elif not path.parent.is_dir():
        raise NotFound(f"there is no directory {path.parent}")
    elif path.exists() and not path.is_file():  # a pipe or a device
        with path.open("w", **text) as file:
            yield file
    else:
        path = path.resolve()
        unfinished = path.with_name(f"{path.name}.{os.getpid()}.partial")
        try:
            with unfinished.open("x", **text) as file:
                yield file
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)
