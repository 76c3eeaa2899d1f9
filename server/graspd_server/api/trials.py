"""Routes that show trials and change them by hand."""

from functools import partial

from graspd import limits
from graspd.wire import Added, NewTrials, Trial, TrialDetail, TrialPage
from graspd_server.api.routing import Call, Number, router
from graspd_server.lifecycle import curating
from graspd_server.store.reader import Reader
from graspd_server.store.records import StudyRecord

viewing = router("read", tag="Trials")
steering = router("admin", tag="Trials", body_bytes=limits.BULK_BYTES)


@viewing.get("/studies/{name}/trials/{number}")
async def get_trial(call: Call, name: str, number: Number) -> TrialDetail:
    """One trial, with its learning curve and the end of its log."""

    def detail(reader: Reader, study: StudyRecord) -> TrialDetail:
        trial = reader.trial(study.id, number)
        return TrialDetail(**dict(trial), steps=reader.steps(study.id, number), log=reader.log(study.id, number))

    return await call.coordinator.read(name, detail)


@viewing.get("/studies/{name}/pareto")
async def get_pareto(call: Call, name: str) -> TrialPage:
    """The feasible trials that no other beats on every objective, best first on the first one."""
    study, front = await call.services.analysts[name].look(lambda table: table.front().tolist())
    trials = await call.coordinator.database.read(lambda reader: reader.trials(study.id, front))
    sign = study.spec.objective[0].sign
    return TrialPage(trials=sorted(trials, key=lambda trial: (sign * (trial.value or 0), trial.number)), next=None)


@steering.post("/studies/{name}/trials")
async def add_trials(call: Call, name: str, body: NewTrials) -> Added:
    """Queue params of your own, or add results obtained elsewhere."""
    return await call.coordinator.write(name, partial(curating.add, entries=body.trials))


@steering.post("/studies/{name}/trials/{number}/cancel")
async def cancel_trial(call: Call, name: str, number: Number) -> Trial:
    """End a queued or running trial. Its worker is told at its next heartbeat."""
    return await call.coordinator.write(name, partial(curating.cancel, number=number))


@steering.post("/studies/{name}/trials/{number}/exclude")
async def exclude_trial(call: Call, name: str, number: Number) -> Trial:
    """Keep an outcome from being the best and from teaching the sampler."""
    return await call.coordinator.write(name, partial(curating.set_excluded, number=number, excluded=True))


@steering.post("/studies/{name}/trials/{number}/restore")
async def restore_trial(call: Call, name: str, number: Number) -> Trial:
    """Undo exclude."""
    return await call.coordinator.write(name, partial(curating.set_excluded, number=number, excluded=False))


@steering.post("/studies/{name}/trials/{number}/retry")
async def retry_trial(call: Call, name: str, number: Number) -> Trial:
    """Queue a failed or cancelled trial again. It takes no more of the budget."""
    return await call.coordinator.write(name, partial(curating.retry, number=number))
