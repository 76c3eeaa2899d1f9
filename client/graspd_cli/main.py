"""Gathers the commands, and turns errors into one line and an exit status."""

import gc
import logging
import sys

import typer

from graspd.errors import GraspdError
from graspd_cli import asking, checking, clusters, dashboard, serving, starting, studies, transfer, trials, working
from graspd_cli.output import printable

app = typer.Typer(
    help="Find the parameters that minimise an expensive function, on as many machines as you have.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (starting, checking, working, clusters, serving, studies, trials, asking, transfer, dashboard):
    app.add_typer(module.commands)


def main() -> None:
    logging.basicConfig(format="graspd: %(message)s")
    try:
        app(prog_name="graspd")
    except (GraspdError, OSError) as error:
        sys.exit(f"graspd: {printable(str(error))}")
    finally:
        gc.freeze()  # or Python's exit would search all that was loaded for garbage
