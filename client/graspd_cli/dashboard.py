"""The way into the dashboard."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from graspd.errors import GraspdError
from graspd_cli import tuning
from graspd_cli.options import Db, locate, study_name
from graspd_cli.output import printable

if TYPE_CHECKING:
    from graspd import Client
    from graspd.owner import Owner

commands = typer.Typer()


def login_link(client: "Client", study: str | None = None, *, url: str | None = None) -> str:
    """A link that logs one browser in. Its code is in the fragment, which browsers send to no server."""
    from graspd.analysis import LoginCode

    code = LoginCode.model_validate_json(client.connection.request("POST", "/v1/login-codes")).code
    view = f"/studies/{study}?" if study else ""
    return f"{url or client.connection.credentials()[0]}/#{view}login={code}"


def own_login_link(owner: "Owner", token: str | None, certificate: Path | None) -> str:
    """For the coordinator in this process. Only a `token` that it was given holds on other replicas too."""
    import ssl

    import httpx

    from graspd import Client

    # Its certificate names the public host, and may be signed by nobody we know, so trust exactly that one.
    trusted = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trusted.check_hostname = False
    trusted.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if certificate:
        trusted.load_verify_locations(certificate)
    with Client(owner.local_url, token or owner.session, transport=httpx.HTTPTransport(verify=trusted)) as client:
        return login_link(client, url=owner.url)


def invitation(stream: TextIO, url: str, link: Callable[[], str]) -> str:
    """A link gives admin rights to whoever follows it first, so one is made for a terminal and never for a log."""
    if stream.isatty():
        with suppress(GraspdError):  # as on a full disk, which is no reason not to go on
            return f"Dashboard: {link()}"
    return f"Dashboard: {url}/ (`graspd dashboard` prints a link that logs in)"


@commands.command()
def dashboard(
    name: Annotated[str | None, typer.Argument(metavar="[STUDY]", help="A study's name, or its file.")] = None,
    db: Db = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Where no coordinator runs. 0 picks a free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the link, if this terminal is on a desktop.")] = True,
) -> None:
    """Print a link that logs in to the dashboard. Where no coordinator runs, serve it until Ctrl-C."""
    name = study_name(name)
    stopping = threading.Event()
    with ExitStack() as stack:
        found = locate(db)
        client = _serve(stack, found, port) if isinstance(found, str) else stack.enter_context(found)
        serves = client is not found
        if name:
            client.study(name).info()
        link = login_link(client, name)
        if serves:
            for stop in (signal.SIGINT, signal.SIGTERM):
                signal.signal(stop, lambda *_: stopping.set())
        print(f"Dashboard: {link}", flush=True)
        if browser and sys.stdout.isatty():
            _open(link)
        if serves:
            print("The link works once; `graspd dashboard` prints another. Ctrl-C stops serving.", flush=True)
            stopping.wait()


def _serve(stack: ExitStack, database: str, port: int) -> "Client":
    import tempfile

    from graspd_server.embedded import open_database
    from graspd_server.service import Settings

    if "://" not in database and not all(os.access(path, os.W_OK) for path in (database, Path(database).parent)):
        copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), "copy.db")
        with open_database(database, read_only=True) as original, copy.open("wb") as file:
            file.writelines(original.connection.download("/v1/backup"))
        print(f"{printable(database)} is read-only, so this is a copy: changes to it are not kept.", flush=True)
        database = str(copy)
    client = stack.enter_context(open_database(database, Settings(port=port)))
    tuning.prepare_to_coordinate()
    return client


def _open(link: str) -> None:
    """By way of a private file, since other users can read a browser's command line."""
    import html
    import webbrowser

    from graspd.owner import state_directory

    if sys.platform == "darwin" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
        page = state_directory() / "dashboard.html"
        page.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        page.touch(0o600)
        page.write_text(f'<meta http-equiv="refresh" content="0; url={html.escape(link)}">')
        threading.Thread(target=webbrowser.open, args=[page.as_uri()]).start()
