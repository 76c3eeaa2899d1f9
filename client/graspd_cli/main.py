"""Gathers the commands, and turns errors into one line and an exit status."""

import gc
import logging
import sys
from typing import Annotated

import typer

from graspd.errors import GraspdError
from graspd_cli import (
    asking,
    checking,
    clusters,
    dashboard,
    logs,
    serving,
    starting,
    studies,
    transfer,
    trials,
    working,
)
from graspd_cli.output import printable

app = typer.Typer(
    help="Find the parameters that minimise an expensive function, on as many machines as you have.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (starting, checking, working, clusters, studies, trials, logs, dashboard, asking, transfer, serving):
    app.add_typer(module.commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"graspd {version('graspd')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    logging.basicConfig(format="graspd: %(message)s")
    try:
        app(prog_name="graspd")
    except (GraspdError, OSError) as error:
        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)
        sys.exit(f"graspd: {printable(cause)}")
    finally:
        gc.freeze()  # or Python's exit would search all that was loaded for garbage
