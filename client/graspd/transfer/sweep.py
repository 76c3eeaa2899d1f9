"""Converts a W&B sweep configuration to a study file."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, StrictStr

from graspd.errors import Invalid
from graspd.fields import Count, Flag, Keyword, Model, Number
from graspd.studyfile import read_checked
from graspd.transfer import sweep_command, sweep_space
from graspd.transfer.draft import Draft
from graspd.transfer.sweep_space import SweepParameter


class _Metric(Model):
    name: StrictStr
    goal: Annotated[Literal["minimize", "maximize"], Keyword] = "minimize"
    target: Number | None = None
    impute: Any = None
    impute_while_running: Any = None


class _Hyperband(Model):
    type: Annotated[Literal["hyperband"], Keyword]
    min_iter: Count | None = None
    max_iter: Count | None = None
    s: Count | None = None
    eta: Annotated[Number, Field(gt=1)] = 3
    strict: Flag = True


class _Sweep(Model):
    method: Annotated[Literal["bayes", "random", "grid"], Keyword]
    parameters: dict[str, SweepParameter]
    name: StrictStr | int | float | None = None
    metric: _Metric | None = None
    metrics: list[_Metric] = Field(default_factory=list)
    run_cap: Count | None = None
    early_terminate: _Hyperband | None = None
    program: StrictStr | None = None
    command: list[bool | int | float | str | None] | None = None
    # These say where W&B keeps or runs a sweep.
    project: Any = None
    entity: Any = None
    description: Any = None
    controller: Any = None
    apiVersion: Any = None
    kind: Any = None
    job: Any = None
    image_uri: Any = None
    scheduler: Any = None


def convert_sweep(path: Path, name: str | None = None) -> Draft:
    """Raises Invalid, naming whatever a study cannot express."""
    try:
        sweep = read_checked(_Sweep, path)
    except Invalid as error:
        if error.extra.get("field") in ("space", "objective", "sampler", "max_trials", "seed", "run"):
            raise Invalid(f"{path} is a study file already; `graspd run` or `graspd create` takes it") from None
        raise
    draft, given = Draft(str(path)), sweep.model_fields_set
    draft.name(name, path.stem if sweep.name is None else str(sweep.name))
    if unused := [key for key in ("project", "entity", "description", "controller") if key in given]:
        draft.notes.append(f"{', '.join(unused)}: left out, as graspd has no use for them")
    draft.refusals += [f"{key}: graspd runs a command" for key in ("job", "image_uri", "scheduler") if key in given]
    _objective(draft, [sweep.metric] if sweep.metric else sweep.metrics)
    _search(draft, sweep)
    if sweep.early_terminate:
        _early_stopping(draft, sweep.early_terminate)
    _space(draft, sweep)
    sweep_command.convert(draft, sweep.program, sweep.command, sweep.parameters)
    draft.check()
    return draft


def _objective(draft: Draft, metrics: list[_Metric]) -> None:
    if metrics:
        draft.objective((metric.name, metric.goal) for metric in metrics)
    else:
        draft.notes.append("metric: the sweep has none, so the study minimizes one called value")
    printed = " ".join(f"{metric.name}=0.31" for metric in metrics) or "value=0.31"
    draft.notes.append(f"metric: graspd does not see wandb.log, so have the script print it, as in {printed}")
    for metric in metrics:
        if metric.target is not None:
            draft.document["stop"] = {"target": metric.target}
        if metric.model_fields_set & {"impute", "impute_while_running"}:
            draft.notes.append("metric.impute: left out; samplers allow for failed and running trials by themselves")


def _search(draft: Draft, sweep: _Sweep) -> None:
    draft.document["sampler"] = "auto" if sweep.method == "bayes" else sweep.method
    if sweep.method == "bayes":
        draft.notes.append("method: bayes became graspd's own model-based sampler, auto")
    if sweep.method != "grid":
        draft.notes.append("method: no point is tried twice, so a finite space ends once all of it has been tried")
    if sweep.run_cap:
        draft.document["max_trials"] = sweep.run_cap


def _early_stopping(draft: Draft, rule: _Hyperband) -> None:
    if rule.max_iter and rule.s:
        # W&B's brackets lie at max_iter / eta^k for k from 1 to s, as far as that stays at 1 or more.
        brackets = min(rule.s, int(math.log(rule.max_iter, rule.eta) + 1e-9))
        first = max(1, int(rule.max_iter / rule.eta**brackets))
    elif rule.min_iter and not rule.max_iter:
        first = rule.min_iter
    else:
        draft.refusals.append("early_terminate: it needs min_iter, or max_iter with s")
        return
    reduction = max(2, round(rule.eta))
    draft.document["early_stopping"] = {"name": "asha", "min_step": first, "reduction": reduction}
    draft.notes.append(
        f"early_terminate: hyperband became asha, which keeps one trial in {reduction} at steps "
        f"{first}, {first * reduction}, {first * reduction**2} and so on; print the metric at every step"
    )


def _space(draft: Draft, sweep: _Sweep) -> None:
    space = draft.document["space"] = {}
    for name, given in sweep_space.leaves(sweep.parameters):
        notes: list[str] = []
        try:
            if name in space:
                raise ValueError("it is given both nested and with a dot")
            space[name] = sweep_space.convert(given, notes.append, grid=sweep.method == "grid")
        except (ValueError, OverflowError) as error:
            draft.refusals.append(f"parameters.{name}: {error}")
        draft.notes += [f"{name}: {note}" for note in notes]
    for name, given in sweep.parameters.items():
        if given.parameters:
            draft.notes.append(f"{name}: its nested parameters are passed one by one, named {name}.NAME")
