"""Ask and tell from a shell script, or by hand."""

import json
import sys
import time
from itertools import chain
from typing import Annotated

import typer

from graspd.errors import Conflict, Invalid
from graspd_cli import summary
from graspd_cli.options import Db, OnlyStudy, StudyArgument, connect, is_study_file, open_study
from graspd_cli.output import printable
from graspd_cli.trials import Numbers, split_pairs

commands = typer.Typer()

_TrialNumber = Annotated[int, typer.Argument(metavar="TRIAL", help="The number that ask gave.")]
_Measured = typer.Argument(metavar="VALUE | METRIC=VALUE...", help="The objective, or each metric.")
# Unknown options are let through so that a negative value is not taken for one.
_TAKES_NUMBERS = {"ignore_unknown_options": True}

_EXIT_STATUS = {"done": 3, "wait": 4}
_WAITING_FOR = {
    "paused": "the study is paused",
    "failing": "the study is paused, as nothing has succeeded",
    "max_parallel": "max_parallel trials are running",
    "unfinished": "the last trials are running",
    "probation": "this worker has only failed so far",
}


@commands.command()
def ask(
    name: OnlyStudy = None,
    count: Annotated[int, typer.Option(min=1, help="Up to this many trials.")] = 1,
    wait: Annotated[bool, typer.Option("--wait", help="Wait until there is a trial or the study is done.")] = False,
    worker: Annotated[str | None, typer.Option(metavar="NAME", help="Who runs it, as status will show.")] = None,
    db: Db = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
) -> None:
    """Get params to try. The trial is yours until you tell or release it. Given its file, it creates the study.

    Exits with 3 when the study is done, and with 4 when there is no trial just now.
    """
    if name and is_study_file(name):
        from graspd.studyfile import load_study

        spec = load_study(name).spec
        with connect(db, create=True) as client:
            name = client.create_study(spec).name
    with open_study(name, db) as study:
        while (reply := study.ask(count=count, worker=worker, wait_seconds=30 * wait)).status == "wait" and wait:
            time.sleep(reply.retry_after or 0)
        if reply.status != "ok":
            done = f"worker {worker} is retired" if reply.reason == "retired" else summary.headline(study.info())[0]
            print(f"No trial: {_WAITING_FOR.get(str(reply.reason), done)}", file=sys.stderr)
            raise typer.Exit(_EXIT_STATUS[reply.status])
    for trial in reply.trials:
        # Every digit, since what is run must be what is recorded.
        params = (f"  {key} = {json.dumps(value, ensure_ascii=False)}" for key, value in trial.params.items())
        lines = [f"Trial {trial.number}, seed {trial.seed}", *map(printable, params)]
        print(trial.model_dump_json() if as_json else "\n".join(lines))


@commands.command(context_settings=_TAKES_NUMBERS)
def report(
    name: StudyArgument,
    number: _TrialNumber,
    step: Annotated[int, typer.Argument(metavar="STEP", min=0, help="Such as the epoch.")],
    result: Annotated[list[str], _Measured],
    db: Db = None,
) -> None:
    """Record a step of a running trial. Exits with 3 if the trial is to stop, as under early_stopping."""
    told = _read(result)
    with open_study(name, db) as study:
        if not (attempts := study.trial(number).attempts):
            raise Conflict(f"trial {number} has not been handed out; `graspd ask` does that")
        metrics = told if isinstance(told, dict) else {study.info().spec.objective[0].metric: told}
        if study.heartbeat(number, attempt=attempts[-1].id, step=step, metrics=metrics).action == "stop":
            trial = study.trial(number)
            print(printable(": ".join(filter(None, [f"Trial {number} is {trial.state}", trial.stop_reason]))))
            raise typer.Exit(_EXIT_STATUS["done"])
    print(f"Trial {number} goes on")


@commands.command(context_settings=_TAKES_NUMBERS)
def tell(
    name: StudyArgument,
    number: _TrialNumber,
    result: Annotated[list[str] | None, _Measured] = None,
    error: Annotated[str | None, typer.Option(metavar="TEXT", help="It failed, for this reason.")] = None,
    db: Db = None,
) -> None:
    """Record a trial's result, or its failure."""
    told = _read(result or [])
    if bool(result) == (error is not None):
        raise Invalid("give either a result or --error")
    with open_study(name, db) as study:
        value, metrics = (None, told or None) if isinstance(told, dict) else (told, None)
        trial = study.tell(number, value, metrics=metrics, error=error)
        info = study.info()
    outcome = printable(trial.error or "") if trial.state == "failed" else summary.result_of(trial, info)
    is_best = info.best and info.best.number == number
    print(f"Trial {number} is {trial.state}: {outcome}" + (", the best so far" if is_best else ""))


def _read(words: list[str]) -> float | dict[str, float]:
    if unknown := [word for word in words if word.startswith("--")]:
        raise Invalid(f"there is no option {unknown[0]}; give the value itself, or METRIC=VALUE")
    if len(words) == 1 and "=" not in words[0]:
        return _number(words[0])
    return {key: _number(text) for key, text in split_pairs(words)}


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise Invalid(f"{text!r} is not a number such as 0.31") from None


@commands.command()
def release(name: StudyArgument, numbers: Numbers, db: Db = None) -> None:
    """Give trials back untried. The next ask gets the same params."""
    with open_study(name, db) as study:
        for number in chain(*numbers):
            trial = study.trial(number)
            if trial.state != "running":
                raise Conflict(f"trial {number} is {trial.state}, not running")
            print(f"Trial {number} is {study.release(number, attempt=trial.attempts[-1].id).state}")
