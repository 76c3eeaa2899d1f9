"""A study's state and result, in words."""

import shlex
from typing import TYPE_CHECKING

from graspd_cli.output import cell, duration, pairs, printable

if TYPE_CHECKING:
    from graspd import Study, Trial
    from graspd.analysis import Advice
    from graspd.spec import StudySpec
    from graspd.wire import Confirmation, Interval, StudyInfo

_REASONS = {
    "max_trials": "its budget is spent",
    "exhausted": "every point of its space has been tried",
    "target": "it reached stop.target",
    "after": "it ran for stop.after",
    "patience": "it went stop.patience trials without a new best",
    "paused": "`graspd resume` continues it",
    "failing": "nothing has succeeded; fix the cause, and `graspd resume` gives the failed trials back",
}


def aim(spec: "StudySpec") -> str:
    return " and ".join(f"{each.goal} {each.metric}" for each in spec.objective)


def headline(info: "StudyInfo") -> list[str]:
    counts = ", ".join(f"{count} {state}" for state, count in info.counts if count) or "none yet"
    budget = f" of {info.spec.max_trials}" if info.spec.max_trials else ""
    budget += f", and {imported(info)} imported" if imported(info) else ""
    return [
        f"{info.name} is {info.state}" + (f": {_REASONS[info.reason]}" if info.reason else ""),
        f"Trials: {info.spent}{budget} ({counts}), in {duration(info.elapsed)}",
    ]


def imported(info: "StudyInfo") -> int:
    return sum(count for _, count in info.counts) - info.spent


def advice(note: "Advice", file: str | None) -> list[str]:
    """Its command names the study's `file`, if that is known."""
    command = note.command
    if file and command.endswith(" STUDY.yaml"):
        command = command.removesuffix("STUDY.yaml") + shlex.quote(file)
    lines = [f"{note.severity.capitalize()}: {note.message}", f"  {note.fix}", f"    {command}"]
    return list(map(printable, lines))


def result_of(trial: "Trial", info: "StudyInfo") -> str:
    return pairs({name: trial.metrics[name] for name in info.spec.needed_metrics if name in trial.metrics})


def result(study: "Study", info: "StudyInfo") -> list[str]:
    """The best trial, or the Pareto front."""
    if len(info.spec.objective) > 1:
        front = study.pareto()
        rows = [f"  trial {trial.number}: {result_of(trial, info)}  with {pairs(trial.params)}" for trial in front]
        return [f"Pareto front: {len(front)} trials", *rows]
    if info.best is None:
        return ["Best: none, as no trial meets the constraints" if info.counts.complete else "Best: none yet"]
    lines = [f"Best: trial {info.best.number}, {result_of(info.best, info)}"]
    lines += [f"  {printable(name)} = {cell(value)}" for name, value in info.best.params.items()]
    if info.best.origin == "import" and not info.confirmation:
        lines.append("That result was imported, not measured here")
    if info.confirmation:
        lines += _confirmed(info.confirmation)
    elif info.spec.confirm and info.state == "done":
        lines.append("Not confirmed, so it may be luck: no finalist has enough complete and feasible reruns")
    return lines


def _confirmed(confirmation: "Confirmation") -> list[str]:
    def spelt(interval: "Interval") -> str:
        bounds = f" ({confirmation.level:.0%} interval {cell(interval.low)} to {cell(interval.high)})"
        return cell(interval.mean) + ("" if confirmation.identical else bounds)

    if confirmation.identical:
        lines = [f"Every rerun gave {spelt(confirmation.value)}; if the program fixes its seed, that may be luck"]
    else:
        lines = [f"Confirmed on fresh seeds: mean {spelt(confirmation.value)}"]
    if confirmation.unsound:
        lines.append(f"But {confirmation.unsound} of its {confirmation.reruns} reruns failed or broke a constraint")
    if confirmation.gain:
        verdict = ", which is within noise" if confirmation.within_noise else ""
        lines.append(f"Gain over the baseline: {spelt(confirmation.gain)}{verdict}")
    return lines
