"""The command that tries a study file."""

import tempfile
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from graspd.errors import GraspdError
from graspd_cli import summary
from graspd_cli import worker_options as shared
from graspd_cli.options import StudyFileArgument
from graspd_cli.output import duration, pairs, printable
from graspd_cli.progress import indented

if TYPE_CHECKING:
    from graspd.spec import StudySpec
    from graspd.wire import Assignment

commands = typer.Typer()


class _Steps:
    """Stands where a lease would, and shows what it would send."""

    stop_reason: str | None = None
    count = 0

    def report(self, step: int, metrics: dict[str, float]) -> None:
        self.count += 1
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
    """Try a study file on one trial. It shows the command and what was parsed, and stores nothing."""
    from graspd_worker.flags import Shutdown
    from graspd_worker.hardware import plan_slots
    from graspd_worker.job import Source
    from graspd_worker.metrics import Syntax
    from graspd_worker.runner import Runner

    source = Source.from_file(file, shared.command_of(context))
    recipe, syntax, trial = source.recipe, Syntax(source.spec, source.recipe.run), _first_trial(source.spec)
    (slot,) = plan_slots(1, gpus_per_trial)
    shutdown, steps = Shutdown(grace=1), _Steps()
    with tempfile.TemporaryDirectory(prefix="graspd-check-") as directory, shutdown.on_signals():
        launch = recipe.launch(trial, Path(directory))
        print(
            printable(f"{file} is valid, and is to {summary.aim(source.spec)}."),
            f"Params: {pairs(trial.params)}",
            sep="\n",
        )
        print(f"Command: {printable(recipe.command_line(launch))}")
        for path, text in launch.files.items():
            print(printable(f"{path}:"), *indented(text, lines=200), sep="\n")
        for warning in recipe.warnings:
            print(printable(warning))
        print(f"GPUs: {', '.join(slot.gpus) or 'none'}", flush=True)
        if dry_run:
            return
        with closing(Runner(slot.environment, shutdown)) as runner:
            try:
                outcome = runner.run(recipe, syntax, launch, steps)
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
    if source.spec.early_stopping and steps.count < 2:
        print(printable(f"early_stopping can stop nothing, unless each epoch reports {syntax.objective.metric}"))


def _first_trial(spec: "StudySpec") -> "Assignment":
    import graspd

    with graspd.open() as client:
        return client.create_study(spec).ask().trials[0]
