"""Options that many commands share, and the coordinator and study that they lead to."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from graspd import environment
from graspd.errors import Invalid, NotFound

if TYPE_CHECKING:
    from graspd import Client, Study

Db = Annotated[
    str | None,
    typer.Option(
        "--db",
        envvar="GRASPD_DB",
        metavar="URL",
        help="An SQLite file or a postgresql:// URL. It needs no running coordinator.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
StudyFileArgument = Annotated[Path, typer.Argument(metavar="STUDY.yaml", help="A YAML, JSON or TOML study file.")]
StudyArgument = Annotated[str, typer.Argument(metavar="STUDY", help="A study's name, or its file.")]
OnlyStudy = Annotated[
    str | None, typer.Argument(metavar="[STUDY]", help="A study's name, or its file. Needless if there is only one.")
]
NewCommand = Annotated[
    bool,
    typer.Option("--new-command", help="Accept a changed `run` section: its results compare with the stored ones."),
]


def locate(db: str | None, *, create: bool = False) -> "Client | str":
    """A client of the coordinator that runs, or else the database that this process has to open itself.

    In this order: `db`, GRASPD_URL, the coordinator on ./graspd.db, that file, the user's one coordinator.
    With `create`, an SQLite file may be missing, and it is ./graspd.db if there is no coordinator either.
    """
    from graspd import Client
    from graspd.owner import DEFAULT_DB, find_owner_file, live_owner, owner_file

    if db is None:
        is_here = Path(DEFAULT_DB).exists()
        if environment.url() or (not is_here and find_owner_file(None)):
            return Client(retry_seconds=10)
        if not (is_here or create):
            advice = "go to the folder in which the study ran, pass --db, or set GRASPD_URL"
            raise NotFound(f"there is no {DEFAULT_DB} here, and no coordinator is running; {advice}")
        db = DEFAULT_DB
    path = sqlite_path(db)
    if path is None:
        return db
    if live_owner(owner_file(path)):
        return Client(owner_file=owner_file(path), retry_seconds=10)
    if not (create or path.exists()):
        raise NotFound(f"there is no database at {path}")
    return str(path)


def sqlite_path(db: str) -> Path | None:
    if "://" not in db:  # spares the import of the server
        return Path(db).expanduser()
    from graspd_server.store.engine import parse_url, sqlite_file

    return sqlite_file(parse_url(db))


def connect(db: str | None, *, read_only: bool = False, create: bool = False) -> AbstractContextManager["Client"]:
    found = locate(db, create=create)
    if not isinstance(found, str):
        return found
    from graspd_server.embedded import open_database

    return open_database(found, read_only=read_only)


def is_study_file(argument: str) -> bool:
    return "/" in argument or argument.lower().endswith((".yaml", ".yml", ".json", ".toml"))


def study_name(argument: str | None) -> str | None:
    if argument and is_study_file(argument):
        from graspd.studyfile import load_study

        return load_study(argument).spec.name
    return argument


@contextmanager
def open_study(argument: str | None, db: str | None, *, read_only: bool = False) -> Iterator["Study"]:
    argument = study_name(argument)
    with connect(db, read_only=read_only) as client:
        if argument is None:
            names = [study.name for study in client.studies(recent=20)]
            if len(names) != 1:
                raise Invalid(f"name a study: {', '.join(names[:20])}" if names else "there are no studies")
            argument = names[0]
        yield client.study(argument)
