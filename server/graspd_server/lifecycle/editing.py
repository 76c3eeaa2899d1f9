"""Creates a study and edits its spec, without ever changing what its stored results mean."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic_core import to_json

from graspd.errors import Conflict, Invalid, SpecConflict
from graspd.fields import Params
from graspd.rules import Rule
from graspd.spec import StudySpec
from graspd.wire import Change, Trial
from graspd_server.lifecycle import early_stopping, status, transitions
from graspd_server.search import Search
from graspd_server.store.ledger import Ledger, insert_study
from graspd_server.store.reader import Reader
from graspd_server.store.records import StudyRecord

_ENOUGH = 3  # the centre or a corner may meet a rule that no other point does


def vet(spec: StudySpec) -> None:
    """Refuse `require` rules that leave nothing to try. It may take a while."""
    if not spec.require:
        return
    search = Search(spec, seed=0)
    found = search.suggest(_ENOUGH, 0)
    endless = {name for name, parameter in spec.space.items() if parameter.size is None}
    if not found or (len(found) < _ENOUGH and any(endless & each.params.keys() for each in found)):
        exact = endless & {name for text in spec.require for part in Rule(text).exact_parts() for name in part.names}
        advice = f"; {min(exact)} is continuous, and needs a `step` to be exactly equal" if exact else ""
        what = "hardly a point" if found else "no point"
        raise Invalid(f"require: {what} of the space was found that meets {spec.require}{advice}", field="require")
    baseline = search.baseline()
    if baseline is not None and (reason := transitions.misfit(spec, baseline)):
        raise Invalid(f"require: the default point is {json.dumps(baseline)}, and {reason}", field="require")


def difference(old: StudySpec, new: StudySpec) -> list[Change]:
    """A spec with no fingerprint says nothing about the command."""
    ignored = {"fingerprint"} if new.fingerprint is None else None
    return list(_changes(old.model_dump(exclude=ignored), new.model_dump(exclude=ignored)))


def _changes(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> Iterator[Change]:
    for key in {**old, **new}:
        before, after = old.get(key), new.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            yield from _changes(before, after, f"{prefix}{key}.")
        elif (key in old) != (key in new) or json.dumps(before) != json.dumps(after):  # as text, true is not 1
            yield Change(key=prefix + key, old=before, new=after)


def create(reader: Reader, spec: StudySpec) -> bool:
    """False if the same study exists."""
    if insert_study(reader, spec):
        return True
    study = reader.study(spec.name)
    if changes := difference(study.spec, spec):
        earlier = any(not difference(version, spec) for version in reader.spec_versions(study.id))
        raise _conflict(study, spec, changes, earlier_version=earlier)
    return False


def _conflict(study: StudyRecord, new: StudySpec, changes: list[Change], *, earlier_version: bool) -> SpecConflict:
    edits = [change.describe() for change in changes if change.key != "fingerprint"]
    if any(change.key == "fingerprint" and change.old for change in changes):
        edits.insert(0, "its `run` section changed, so pass --new-command if the results still compare")
    name, counts = study.spec.name, study.progress.counts
    afresh, in_place = "Another name starts afresh", "`graspd apply` edits it and keeps its trials"
    if counts.failed and not (counts.complete or counts.stopped or counts.running):
        afresh = f"Its trials have all failed, so `graspd delete {name}` lets it start afresh"
    if study.progress.next_number and next(_changes_of_meaning(study.spec, new), None):
        in_place = "`graspd apply` refuses this edit, as the stored trials would change meaning"
    return SpecConflict(
        f"study {name} exists with another spec ({'; '.join(edits[:8])}). {afresh}; {in_place}",
        difference=[change.model_dump() for change in changes],
        earlier_version=earlier_version,
    )


def apply(ledger: Ledger, new: StudySpec, *, dry_run: bool, new_command: bool) -> list[Change]:
    old, progress = ledger.spec, ledger.progress
    changes = difference(old, new)
    keys = {change.key.split(".")[0] for change in changes}
    if "fingerprint" in keys and old.fingerprint and progress.next_number and not new_command:
        raise Conflict("the `run` section changed; pass --new-command if its results compare with the stored ones")
    rewrites = _touches_trials(old, new)
    if progress.next_number:
        if refusal := next(_changes_of_meaning(old, new), None):
            raise refusal
        _check_reruns(ledger, new)
        if rewrites:
            for trial in ledger.scan():
                _check_trial(old, new, trial)
    if dry_run or not changes:
        return changes
    ledger.save_spec(new.model_copy(update={"fingerprint": new.fingerprint or old.fingerprint}))
    if rewrites:
        _rewrite_trials(ledger, old)
    if keys & {"space", "require", "sampler", "max_trials"}:
        progress.exhausted = False
    if keys & {"space", "require"} and progress.next_number:
        progress.uneven = True
    if new.early_stopping and progress.uneven and keys & {"space", "require", "early_stopping"}:
        early_stopping.forget_misfits(ledger)
    if any(change.key.startswith("space.") and change.key.endswith(".default") for change in changes):
        progress.baseline = None
    if "seed" in keys and new.seed is not None:
        progress.seed = new.seed
    if "stop" in keys:
        progress.stopped_by = None
        status.apply_stop_rules(ledger.study)
    reruns, progress.reruns = progress.reruns, None
    if "confirm" not in keys and not status.room(ledger.study):
        progress.reruns = reruns
    return changes


def _touches_trials(old: StudySpec, new: StudySpec) -> bool:
    """Whether the edit bears on stored trials. A new range or list of values does not, so none has to be read."""

    def shape(spec: StudySpec) -> bytes:
        return to_json([spec.constraints, {name: parameter.when for name, parameter in spec.space.items()}])

    return shape(old) != shape(new)


def _changes_of_meaning(old: StudySpec, new: StudySpec) -> Iterator[Conflict]:
    if old.objective != new.objective:
        yield _refusal("objective", "the stored trials were judged by the old one; start a new study from this one")
    for name, parameter in old.space.items():
        if name not in new.space:
            yield _refusal(f"space.{name}", "the stored results depend on it; narrow it to one value instead")
        elif new.space[name].type != parameter.type:
            yield _refusal(f"space.{name}.type", f"the stored trials have it as {parameter.type}")


def _check_reruns(ledger: Ledger, new: StudySpec) -> None:
    old, progress = ledger.spec, ledger.progress
    raised = progress.reruns is not None and (new.max_trials or 0) > (old.max_trials or 0)
    least = progress.spent + new.confirm_trials + raised
    if new.confirm and (raised or new.confirm != old.confirm) and (new.max_trials or 0) < least:
        raise _refusal("max_trials", f"confirm takes {new.confirm_trials} more trials, so it must be {least} or more")


def _check_trial(old: StudySpec, new: StudySpec, trial: Trial) -> None:
    params = _filled(old, new, trial)
    for name in old.space:
        if new.space[name].is_active(params) != (name in params):
            raise _refusal(f"space.{name}.when", f"it would change whether trial {trial.number} has this parameter")
    if trial.state == "complete":
        for name in new.needed_metrics:
            if trial.metrics.get(name) is None:
                raise _refusal("constraints", f"trial {trial.number} did not report {name}")


def _filled(old: StudySpec, new: StudySpec, trial: Trial) -> Params:
    """The trial's params, with the defaults of the new parameters that are active in it."""
    params = dict(trial.params)
    for name in new.order:
        if name not in old.space and new.space[name].is_active(params):
            if not new.space[name].has_default:
                raise _refusal(f"space.{name}", f"give it a default: the value that trial {trial.number} ran with")
            params[name] = new.space[name].default
    return params


def _rewrite_trials(ledger: Ledger, old: StudySpec) -> None:
    for trial in ledger.scan():
        params = _filled(old, ledger.spec, trial)
        if len(params) > len(trial.params):
            trial.params = params
            ledger.save_params(trial)
        if trial.state == "complete" and trial.feasible != transitions.is_feasible(ledger.spec, trial.metrics):
            trial.feasible = not trial.feasible
            ledger.save(trial)
    transitions.find_best(ledger)


def _refusal(key: str, cause: str) -> Conflict:
    return Conflict(f"{key}: this edit is refused: {cause}", field=key)
