"""Options shared by the commands that run trials, here or on a cluster."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from graspd.errors import Invalid

TRIALS_DIR = Path("graspd-trials")
GRACE_SECONDS = 20


class TakesCommand(TyperCommand):
    """Sets aside whatever follows `--`, for `command_of`."""

    allow_extra_args = True  # so as to say what is missing before them

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        ctx.meta["command"] = args[split + 1 :]
        if extra := super().parse_args(ctx, args[:split]):
            raise Invalid(f"it takes one study file; if {extra[0]} starts the command to run, put -- before it")
        return []

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND]"]


def command_of(context: typer.Context, studies: int = 1) -> list[str]:
    if context.meta["command"] and studies > 1:
        raise Invalid("a command after -- serves one study; with several, each file says what it runs")
    return list(context.meta["command"])


def duration_option(flag: str, help: str) -> Any:
    def parse(text: str | float) -> float:
        from graspd.fields import seconds

        try:
            value = float(seconds(text))
        except ValueError as error:
            raise Invalid(f"{flag}: {error}") from None
        if value > 365 * 86_400:
            raise Invalid(f"{flag}: a year is the most")
        return value

    return typer.Option(flag, parser=parse, metavar="DURATION", help=help)


Slots = Annotated[
    int | None,
    typer.Option("--slots", "--workers", min=1, max=1000, help="Trials at once. Default: fill the GPUs, or else 1."),
]
GpusPerTrial = Annotated[
    float | None, typer.Option(metavar="N", help="2 for torchrun, 0.25 to share a GPU, 0 for none. Default: 1.")
]
TrialsDir = Annotated[
    Path, typer.Option(envvar="GRASPD_TRIALS_DIR", metavar="DIR", help="Holds each trial's directory and log.")
]
Grace = Annotated[float, duration_option("--grace", "How long a pre-empted trial gets to save its work.")]
Lease = Annotated[float, duration_option("--lease", "How long a silent worker keeps its trials.")]
ExitIdle = Annotated[float | None, duration_option("--exit-idle", "Leave after so long with no trial to run.")]
MaxTime = Annotated[
    float | None, duration_option("--max-time", "Leave by then, and take no trial that would not end in time.")
]
