"""Commands for those who run a coordinator."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from graspd import environment
from graspd.errors import Conflict, GraspdError, Invalid, NotFound
from graspd_cli import tuning
from graspd_cli.dashboard import invitation, own_login_link
from graspd_cli.options import Db, Json, connect, sqlite_path
from graspd_cli.output import print_json, print_table

commands = typer.Typer()
token = typer.Typer(help="Show, make and revoke tokens.", no_args_is_help=True)
database = typer.Typer(help="Look after the database.", no_args_is_help=True)
commands.add_typer(token, name="token")
commands.add_typer(database, name="db")

Role = StrEnum("Role", "read worker admin")


@commands.command()
def serve(
    db: Annotated[
        str, typer.Option(envvar="GRASPD_DB", metavar="URL", help="An SQLite file or a postgresql:// URL.")
    ] = "graspd.db",
    host: Annotated[str, typer.Option(help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8750,
    tls_cert: Annotated[Path | None, typer.Option(help="Serve HTTPS with this PEM certificate chain.")] = None,
    tls_key: Annotated[Path | None, typer.Option(help="Its private key, if in another file.")] = None,
    root_path: Annotated[str, typer.Option(metavar="/PREFIX", help="The path at which a proxy shows it.")] = "",
) -> None:
    """Run a coordinator. Its admin token is GRASPD_TOKEN, or else one that it makes and keeps."""
    from graspd_server.service import Service, Settings
    from graspd_server.store.engine import parse_url

    if tls_key and not tls_cert:
        raise Invalid("--tls-key needs --tls-cert")
    stopping = threading.Event()
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: stopping.set())
    given = environment.token()
    prefix = f"/{root_path.strip('/')}".rstrip("/")
    url = parse_url(db)
    service = Service(url, Settings(host, port, given, tls_cert, tls_key, prefix, register=True))
    tuning.prepare_to_coordinate()
    print(f"Coordinator at {service.owner.url}", flush=True)
    print(invitation(sys.stdout, service.owner.url, lambda: own_login_link(service.owner, given, tls_cert)), flush=True)
    if not given:
        print("Your own commands find it. For others: export GRASPD_TOKEN=$(graspd token show)", flush=True)
    while service.is_alive and not stopping.wait(1):
        pass
    service.close()
    if not stopping.is_set():
        raise GraspdError("the coordinator stopped by itself")


@token.command()
def show(db: Db = None) -> None:
    """Print the admin token that the running coordinator made."""
    from graspd.owner import find_owner_file, live_owner, owner_file

    file = sqlite_path(db) if db else None
    path = owner_file(file) if file else find_owner_file(environment.url())
    owner = live_owner(path) if path else None
    if owner is None:
        raise NotFound("no coordinator of yours is running")
    if owner.token is None or not owner.accepts_token:
        raise NotFound("the coordinator was given its token in GRASPD_TOKEN; `graspd token create` makes another")
    print(owner.token)


@token.command()
def create(
    name: Annotated[str, typer.Argument(help="What it is for.")],
    role: Annotated[Role, typer.Option(case_sensitive=False, help="Each role includes those before it.")] = Role.worker,
    db: Db = None,
) -> None:
    """Make a token and print it, this once."""
    from graspd.validation import validate
    from graspd.wire import IssuedToken, NewToken

    body = validate(NewToken, {"name": name, "role": role.value})
    with connect(db) as client:
        print(IssuedToken.model_validate_json(client.connection.request("POST", "/v1/tokens", body)).token)


@token.command("list")
def list_tokens(db: Db = None, as_json: Json = False) -> None:
    """List the tokens made with `create`."""
    from graspd.wire import TokenList

    with connect(db, read_only=True) as client:
        tokens = TokenList.model_validate_json(client.connection.request("GET", "/v1/tokens")).tokens
    if as_json:
        return print_json(tokens)
    print_table(("name", "role", "created"), ((t.name, t.role, time.ctime(t.created_at)) for t in tokens))


@token.command()
def revoke(name: str, db: Db = None) -> None:
    """End a token. Every replica refuses it within two seconds."""
    from urllib.parse import quote

    with connect(db) as client:
        client.connection.request("DELETE", f"/v1/tokens/{quote(name, safe='')}")
    print(f"Revoked {name}")


@database.command()
def backup(target: Annotated[Path, typer.Argument(help="The file to write.")], db: Db = None) -> None:
    """Copy the database while it is in use: an SQLite file, or a dump for pg_restore."""
    if target.exists():
        raise Conflict(f"{target} exists; name a new file")
    if not target.parent.is_dir():
        raise NotFound(f"there is no directory {target.parent}")
    # Renamed only when whole, so that a backup cut short never passes for one.
    with tempfile.TemporaryDirectory(dir=target.parent) as directory:
        partial = Path(directory, "backup")
        partial.touch(0o600)
        with partial.open("wb") as file:
            if db and db.startswith("postgres") and "://" in db:
                _dump_postgres(db, file.fileno())
            else:
                with connect(db, read_only=True) as client:
                    file.writelines(client.connection.download("/v1/backup"))
            file.flush()
            os.fsync(file.fileno())
        partial.rename(target)
    print(f"Wrote {target}")


def _dump_postgres(db: str, output: int) -> None:
    from graspd_server.store.engine import parse_url

    url = parse_url(db)
    # In the environment, the password stays out of the process list.
    password = url.password or url.query.get("password")
    variables = os.environ | ({"PGPASSWORD": str(password)} if password else {})
    public = url._replace(drivername="postgresql", password=None).difference_update_query(["password"])
    dump = subprocess.run(
        ["pg_dump", "--format=custom", "--no-password", f"--dbname={public}"],
        stdout=output,
        stderr=subprocess.PIPE,
        env=variables,
        text=True,
    )
    if dump.returncode:
        raise GraspdError(dump.stderr.partition("\n")[0])
