import pytest

from tests.support import spec

pytestmark = pytest.mark.both_databases


def run(study, worker, **outcome):
    """One trial, or else the reason why the worker got none."""
    reply = study.ask(worker=worker)
    for trial in reply.trials:
        study.tell(trial.number, attempt=trial.attempt, **outcome)
    return reply.reason


def fail_until_refused(study, worker):
    while not (reason := run(study, worker, error="command not found")):
        pass
    return reason


def test_a_worker_that_only_fails_where_others_succeed_retires_and_costs_no_trial(client):
    study = client.create_study(spec(max_trials=20))
    slow = [study.ask(worker=f"good{i}").trials[0] for i in range(3)]
    assert fail_until_refused(study, "broken") == "probation"
    assert study.info().counts.failed == 3
    for trial in slow:
        study.tell(trial.number, 1.0)
    assert run(study, "broken") == "retired"
    while not run(study, "good0", value=1):
        pass
    assert study.info().counts.model_dump(exclude_defaults=True) == {"complete": 20}
    study.resume()
    assert run(study, "broken") == "max_trials"


def test_where_everyone_fails_often_three_failures_are_only_bad_luck(client):
    study = client.create_study(spec())
    for _ in range(5):
        run(study, "first", value=1)
        run(study, "first", error="out of memory")
    assert [run(study, "second", error="out of memory") for _ in range(4)] == [None] * 4
    assert study.info().counts.failed == 9


def test_a_study_with_no_success_pauses_and_resuming_gives_the_trials_back(client):
    study = client.create_study(spec(max_trials=100))
    assert fail_until_refused(study, "only") == "failing"
    assert (study.info().state, study.info().spent) == ("paused", 10)
    assert study.resume().counts.model_dump(exclude_defaults=True) == {"queued": 10}
    assert fail_until_refused(study, "only") == "failing"
    assert study.info().spent == 20


def test_runs_that_end_well_without_the_metric_pause_it_sooner(client):
    study = client.create_study(spec(max_trials=100))
    assert [run(study, None, error="none", cause="no_metric") for _ in range(6)] == [None] * 5 + ["failing"]


def test_a_slow_success_lifts_the_pause(client):
    study = client.create_study(spec())
    study.ask()
    assert fail_until_refused(study, None) == "failing"
    study.tell(0, 1.0)
    assert (study.info().state, study.info().counts.failed) == ("running", 10)
