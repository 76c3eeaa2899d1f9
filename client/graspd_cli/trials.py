"""Commands on trials."""

import json
import re
import sys
from collections.abc import Callable
from enum import StrEnum
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any

import typer

from graspd.errors import Invalid, NotFound
from graspd_cli import summary
from graspd_cli.options import Db, Json, OnlyStudy, StudyArgument, open_study
from graspd_cli.output import print_json, print_table

if TYPE_CHECKING:
    from graspd import Study, Trial
    from graspd.spec import StudySpec

commands = typer.Typer()

State = StrEnum("State", "queued running complete failed stopped cancelled")
_ORIGINS = {"default": "baseline", "confirm": "rerun", "import": "imported"}


def _span(text: str) -> range:
    found = re.fullmatch(r"(\d{1,18})(?:-(\d{1,18}))?", text)
    if not found or not (span := range(int(found[1]), int(found[2] or found[1]) + 1)):
        raise typer.BadParameter(f"{text} is neither a trial's number nor a rising range such as 0-49")
    return span


Numbers = Annotated[list[range], typer.Argument(metavar="TRIAL...", parser=_span, help="Numbers, or ranges: 0-49.")]


@commands.command()
def trials(
    name: OnlyStudy = None,
    state: Annotated[State | None, typer.Option(case_sensitive=False, help="Only trials in this state.")] = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="COMPARISON", help="Such as 'lr<0.01' or host=node3. All must hold.")
    ] = None,
    sort: Annotated[
        str, typer.Option(metavar="FIELD", help="rank puts the best first; - before a field reverses the order.")
    ] = "number",
    limit: Annotated[int | None, typer.Option(min=1, help="Only the first so many.")] = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """List a study's trials."""
    with open_study(name, db, read_only=True) as study:
        spec = study.info().spec
        wanted: Any = state and state.value
        found = study.trials(wanted, where=where or (), sort=sort, limit=limit)
        if as_json:
            return print_json(found)
        print_table(("trial", "state", *spec.needed_metrics, *spec.space, "note"), (_row(t, spec) for t in found))


def _row(trial: "Trial", spec: "StudySpec") -> list[Any]:
    metrics, params = trial.metrics, trial.params
    marks = (_ORIGINS.get(trial.origin), trial.excluded and "excluded", trial.feasible is False and "infeasible")
    return [
        trial.number,
        trial.state,
        *[metrics.get(name, "") for name in spec.needed_metrics],
        *[params.get(name, "") for name in spec.space],
        "; ".join([note[:80] for note in (*marks, trial.error, trial.stop_reason) if note]),
    ]


@commands.command()
def best(name: OnlyStudy = None, db: Db = None, as_json: Json = False) -> None:
    """Show the best trial, or the Pareto front."""
    with open_study(name, db, read_only=True) as study:
        info = study.info()
        several = len(info.spec.objective) > 1
        if info.best is None and not several:
            cause = "none meets the constraints" if info.counts.complete else "none is complete"
            raise NotFound(f"study {info.name} has no best trial: {cause}")
        if as_json:
            return print_json(info.best or study.pareto())
        print(*summary.result(study, info), sep="\n")


@commands.command()
def add(
    name: StudyArgument,
    params: Annotated[list[str], typer.Argument(metavar="NAME=VALUE...", help="Those left out take their default.")],
    value: Annotated[float | None, typer.Option(help="The result, if you have it already.")] = None,
    metric: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="Or each metric of it.")] = None,
    repeat: Annotated[bool, typer.Option("--repeat", help="Add it even if the study has this point.")] = False,
    db: Db = None,
) -> None:
    """Queue params of your own, or add a result obtained elsewhere."""
    with open_study(name, db) as study:
        space = study.info().spec.space
        point = {key: _as_listed(text, getattr(space.get(key), "values", ())) for key, text in split_pairs(params)}
        metrics = {key: _literal(text) for key, text in split_pairs(metric)} if metric else None
        try:
            added = study.add([{"params": point, "value": value, "metrics": metrics, "repeat": repeat}])
        except Invalid as error:
            if not (refused := error.refused_trial()):
                raise
            _, cause = refused
            raise Invalid(cause) from None
    print(f"Added trial {added.numbers[0]}" if added.numbers else "The study has this point; --repeat adds it again")


def split_pairs(words: list[str]) -> list[tuple[str, str]]:
    if bad := [word for word in words if "=" not in word]:
        raise Invalid(f"{bad[0]!r} is not NAME=VALUE")
    return [(key, text) for key, _, text in (word.partition("=") for word in words)]


def _literal(text: str) -> Any:
    for parse in (json.loads, float):
        try:
            return parse(text)
        except ValueError:
            continue
    return {"True": True, "False": False, "None": None}.get(text, text)


def _as_listed(text: str, values: Any) -> Any:
    """`1` is the text "1" where only that is listed."""
    from graspd.space import identity

    return text if text in values and identity(_literal(text)) not in map(identity, values) else _literal(text)


def _each(name: str | None, db: str | None, numbers: list[range], change: Callable[["Study", int], "Trial"]) -> None:
    with open_study(name, db) as study:
        for number in chain(*numbers):
            trial = change(study, number)
            print(f"Trial {number} is {'excluded' if trial.excluded else trial.state}")


@commands.command()
def cancel(name: StudyArgument, numbers: Numbers, db: Db = None) -> None:
    """End queued or running trials."""
    _each(name, db, numbers, lambda study, number: study.cancel(number))


@commands.command()
def exclude(name: StudyArgument, numbers: Numbers, db: Db = None) -> None:
    """Set bogus trials aside. They are not the best, and teach the sampler nothing."""
    _each(name, db, numbers, lambda study, number: study.exclude(number))


@commands.command()
def restore(name: StudyArgument, numbers: Numbers, db: Db = None) -> None:
    """Undo exclude."""
    _each(name, db, numbers, lambda study, number: study.restore(number))


@commands.command()
def retry(
    name: OnlyStudy = None,
    numbers: Annotated[
        list[range] | None, typer.Argument(metavar="[TRIAL]...", parser=_span, help="Default: all that failed.")
    ] = None,
    db: Db = None,
) -> None:
    """Queue failed or cancelled trials again."""
    if not numbers:
        with open_study(name, db, read_only=True) as study:
            failed = (trial.number for trial in study.trials("failed") if trial.attempts and not trial.excluded)
            numbers = [range(number, number + 1) for number in failed]
        if not numbers:
            print("No trial has failed", file=sys.stderr)
    _each(name, db, numbers, lambda study, number: study.retry(number))
