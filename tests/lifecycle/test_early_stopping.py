import math

import pytest

from graspd.errors import ResultConflict
from tests.support import LINE, spec


def train(study, curve, steps=range(1, 10), trial=None, **metrics):
    """The step at which it was stopped, or None. `metrics` are told at the end."""
    trial = trial or study.ask().trials[0]
    for step in steps:
        if study.heartbeat(trial.number, attempt=trial.attempt, step=step, metrics={"value": curve(step)}).reason:
            return step
    study.tell(trial.number, metrics={"value": curve(steps[-1]), **metrics})


@pytest.mark.parametrize("rule", ["asha", "median"])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("stride", [1, 100])
def test_poor_trials_stop_and_good_ones_finish(client, rule, sign, stride):
    study = client.create_study(spec(early_stopping=rule, objective={"goal": "minimize" if sign > 0 else "maximize"}))
    steps = range(stride, 10 * stride, stride)
    levels = [5, 4, 3, 2, 9, 1, float("nan")]
    stops = [train(study, lambda step, level=level: sign * (level + stride / step), steps) for level in levels]
    assert stops == [None, None, None, None, stride, None, stride]
    stopped = study.trial(4)
    assert (stopped.state, stopped.value, stopped.metrics) == ("stopped", None, {"value": sign * 10})
    assert stopped.stop_reason.startswith(f"{rule}: value was {sign * 10} at step")


@pytest.mark.both_databases
def test_a_partial_loss_never_passes_for_a_final_one(client):
    study = client.create_study(spec(early_stopping="asha"))
    train(study, lambda step: 9)
    report(study, study.ask().trials[0], {1: 1, 5: 1})
    assert train(study, lambda step: 2) == 1
    with pytest.raises(ResultConflict):
        study.tell(2, 2)
    assert study.best.value == 9


def overfitting(step):
    return 9 / step + step / 10


def steady(step):
    return 9 / step


@pytest.mark.parametrize("rule", ["asha", "median"])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("curve", "spared"), [(overfitting, True), (steady, False)])
def test_a_slower_start_is_spared_where_runs_overfit(client, rule, sign, curve, spared):
    study = client.create_study(spec(early_stopping=rule, objective={"goal": "minimize" if sign > 0 else "maximize"}))
    for _ in range(3):
        train(study, lambda step: sign * curve(step), range(1, 41))
    assert (train(study, lambda step: sign * curve(step / 2), range(1, 41)) is None) == spared
    assert study.best.number == (3 if spared else 0)
    assert train(study, lambda step: sign * curve(step / 8), range(1, 41)) in (3, 4)


@pytest.mark.both_databases
def test_a_slow_starter_stops_once_it_falls_too_far_behind(client):
    study = client.create_study(spec(early_stopping="asha"))
    train(study, overfitting, range(1, 41))
    assert train(study, lambda step: 8, range(1, 41)) == 9
    # The best run had passed its final loss by step 3, so step 9 is held to its step 1.43, between 9.1 and 3.3.
    assert study.trial(1).stop_reason.startswith("asha: value was 8 at step 9, where going on took 7.19")


@pytest.mark.both_databases
def test_an_excluded_run_spares_no_one(client):
    study = client.create_study(spec(early_stopping="asha"))
    for curve in (overfitting, steady):
        train(study, curve, range(1, 41))
    study.exclude(0)
    assert train(study, lambda step: 4, range(1, 41)) == 3


def test_no_trial_stops_at_its_last_step_or_before_min_step(client):
    study = client.create_study(spec(early_stopping={"name": "asha", "min_step": 9}))
    assert [train(study, lambda step, level=level: level) for level in range(6)] == [None] * 6


@pytest.mark.parametrize(("length", "stop"), [(15, 1), (16, 3), (120, 3), (121, 9)])
def test_the_very_start_of_a_run_decides_nothing(client, length, stop):
    study = client.create_study(spec(early_stopping="asha"))
    steps = [*range(1, 10), length]
    assert [train(study, lambda step, level=level: level, steps) for level in (2, 1, 3)] == [None, None, stop]


@pytest.mark.parametrize("stride", [1, 7, 100])
def test_the_unit_of_steps_does_not_matter(client, stride):
    study = client.create_study(spec(early_stopping="asha"))
    steps = range(stride, 21 * stride, stride)
    assert [train(study, lambda step, level=level: level, steps) for level in (1, 2)] == [None, 3 * stride]


def test_a_script_that_reported_only_at_its_end_may_start_to_report_every_step(client):
    study = client.create_study(spec(early_stopping="asha"))
    train(study, lambda step: 1, [20])
    assert [train(study, lambda step, level=level: level, range(1, 21)) for level in (1, 2)] == [None, 3]


def report(study, trial, losses):
    reports = [{"step": step, "metrics": {"value": loss}} for step, loss in losses.items()]
    return study.heartbeat(trial.number, attempt=trial.attempt, reports=reports).action


def test_the_first_trials_compete_though_none_is_ahead(client):
    study = client.create_study(spec(early_stopping="asha"))
    good, poor = study.ask(count=2).trials
    actions = [report(study, trial, {step: loss}) for step in (1, 2, 3) for trial, loss in ((good, 1), (poor, 2))]
    assert actions == ["continue"] * 5 + ["stop"]


def test_a_trial_that_may_have_ended_is_not_stopped_for_a_rung_behind_it(client):
    study = client.create_study(spec(early_stopping="asha"))
    first, second = study.ask(count=2).trials
    report(study, first, {3: 1, 5: 1})
    assert report(study, second, {3: 2, 5: 0}) == "continue"


def test_the_baseline_is_never_stopped(client):
    study = client.create_study(spec(early_stopping="asha", space={"x": LINE["x"] | {"default": 0}}))
    (baseline,) = study.ask().trials
    for _ in range(4):
        train(study, lambda step: 1)
    assert train(study, lambda step: 99, trial=baseline) is None


@pytest.mark.both_databases
def test_a_resumed_attempt_may_repeat_steps(client):
    study = client.create_study(spec(early_stopping="asha"))
    for _ in range(4):
        train(study, lambda step: 5)
    (first,) = study.ask().trials
    study.heartbeat(4, attempt=first.attempt, reports=[{"step": s, "metrics": {"value": 1}} for s in range(1, 5)])
    study.release(4, attempt=first.attempt)
    assert train(study, lambda step: 2, range(3, 10)) is None
    assert [step.metrics["value"] for step in study.trial(4).steps] == [1, 1] + [2] * 7


@pytest.mark.both_databases
def test_a_later_fold_is_not_held_to_the_others_first(client):
    study = client.create_study(spec(early_stopping="asha"))
    train(study, lambda step: 2)
    (trial,) = study.ask().trials
    folds = [report(study, trial, {step: loss}) for loss in (1, 5) for step in range(1, 10)]
    assert set(folds) == {"continue"}


def test_a_resumed_attempt_that_counts_from_one_again_does_not_raise_the_bar(client):
    study = client.create_study(spec(early_stopping="asha"))
    (first,) = study.ask().trials
    for step in range(1, 7):
        report(study, first, {step: steady(step)})
    study.release(0, attempt=first.attempt)
    train(study, lambda step: steady(6 + step), range(1, 4))
    assert train(study, lambda step: steady(step) - 0.1) is None


def test_reports_of_other_metrics_do_not_hide_a_rung(client):
    study = client.create_study(spec(early_stopping="asha"))
    for level in (1, 2):
        (trial,) = study.ask().trials
        for step in range(1, 51):
            metrics = {"train": 0} if step % 10 else {"value": level}
            study.heartbeat(trial.number, attempt=trial.attempt, step=step, metrics=metrics)
    assert (study.trial(1).state, study.trial(1).step) == ("stopped", 30)


def limited(size, rule="asha"):
    return spec(early_stopping=rule, constraints=[f"size <= {size}"])


@pytest.mark.parametrize("rule", ["asha", "median"])
def test_infeasible_trials_stop_no_feasible_one(client, rule):
    study = client.create_study(limited(10, rule))
    for _ in range(6):
        train(study, lambda step: 1, size=99)
    stops = [train(study, lambda step, level=level: level, size=5) for level in (5, 4, 3, 2, 9)]
    assert stops == [None, None, None, None, 1]
    assert study.best.value == 2


def test_a_running_trial_stops_no_other_while_it_may_prove_infeasible(client):
    study = client.create_study(limited(10))
    report(study, study.ask().trials[0], {1: 1, 3: 1, 5: 1})
    assert [train(study, lambda step, level=level: level, size=5) for level in (3, 2, 4)] == [None, None, 1]


@pytest.mark.both_databases
def test_a_tighter_constraint_moves_the_bar_at_once(client):
    study = client.create_study(limited(100))
    assert [train(study, lambda step, level=level: level, size=99) for level in (1, 2, 2)] == [None, 1, 1]
    client.apply(limited(10))
    assert [train(study, lambda step, level=level: level, size=5) for level in (5, 4, 6)] == [None, None, 1]


@pytest.mark.both_databases
@pytest.mark.parametrize("end", ["crash", "cancel"])
def test_a_quick_start_that_came_to_nothing_stops_no_one(client, end):
    study = client.create_study(spec(early_stopping="asha"))
    (doomed,) = study.ask().trials
    report(study, doomed, {1: 1, 3: 1, 5: 1})
    assert train(study, lambda step: 2) == 3
    if end == "crash":
        study.tell(doomed.number, attempt=doomed.attempt, error="out of memory")
    else:
        study.cancel(doomed.number)
    assert [train(study, lambda step, level=level: level) for level in (5, 4, 6)] == [None, None, 1]


def test_a_failure_does_not_put_off_stopping(client):
    study = client.create_study(spec(early_stopping="asha"))
    doomed, good = study.ask(count=2).trials
    for trial in (doomed, good):
        report(study, trial, {1: 1, 3: 1, 5: 1})
    study.tell(doomed.number, attempt=doomed.attempt, error="out of memory")
    assert train(study, lambda step: 2) == 3


def test_a_result_with_no_steps_says_nothing_of_a_runs_length(client):
    study = client.create_study(spec(early_stopping="asha"))
    study.add([{"params": {"x": 0}, "value": 1}])
    report(study, study.ask().trials[0], {1: 1, 2: 1, 3: 1, 4: 1})
    assert train(study, lambda step: 2) == 3


@pytest.mark.both_databases
def test_a_runs_length_is_known_from_before_stopping_was_switched_on(client):
    study = client.create_study(spec())
    train(study, lambda step: 1, [1, 200])
    client.apply(spec(early_stopping="asha"))
    report(study, study.ask().trials[0], {1: 1, 3: 1, 9: 1, 10: 1})
    assert train(study, lambda step: 2, range(1, 201)) == 9


def at(study, x):
    study.add([{"params": {"x": x}}])
    return study.ask().trials[0]


@pytest.mark.both_databases
@pytest.mark.parametrize("edit", [{"require": ["x >= 0.5"]}, {"space": {"x": LINE["x"] | {"low": 0.5}}}])
def test_trials_that_an_edit_shuts_out_stop_no_one(client, edit):
    study = client.create_study(spec(early_stopping="asha"))
    assert [train(study, lambda step, x=x: x, trial=at(study, x)) for x in (0.2, 0.1, 0.5)] == [None, None, 1]
    under_way = at(study, 0.05)
    client.apply(spec(early_stopping="asha", **edit))
    train(study, lambda step: 0.05, trial=under_way)
    assert [train(study, lambda step, x=x: x, trial=at(study, x)) for x in (0.8, 0.7, 0.9)] == [None, None, 1]


def test_better_imported_results_do_not_switch_stopping_off(client):
    study = client.create_study(limited(10))
    study.add([{"params": {"x": i / 100}, "metrics": {"value": 0, "size": 1}} for i in range(30)])
    assert [train(study, lambda step, level=level: level, size=5) for level in (3, 2, 4)] == [None, None, 1]


@pytest.mark.both_databases
def test_better_imported_results_do_not_hide_that_runs_overfit(client):
    study = client.create_study(spec(early_stopping="asha"))
    study.add([{"params": {"x": i / 100}, "value": 0} for i in range(30)])
    train(study, overfitting, range(1, 41))
    assert train(study, lambda step: overfitting(step / 2), range(1, 41)) is None


def tuning_epochs(client, rule="asha"):
    return client.create_study(spec(early_stopping=rule, space=LINE | {"n": {"type": "int", "low": 5, "high": 99}}))


def annealed(study, n, floor, steps, stride=1):
    """Its loss falls to `floor` over `n` strides, as when the learning rate decays over the whole run."""
    study.add([{"params": {"x": 0, "n": n}, "repeat": True}])
    return train(study, lambda step: floor + 1 - step / stride / n, range(stride, stride * steps + 1, stride))


@pytest.mark.parametrize(("rule", "unreported", "stride"), [("asha", 0, 1), ("median", 1, 1), ("asha", 0, 81)])
def test_a_long_run_is_held_to_short_ones_at_the_same_share_of_their_length(client, rule, unreported, stride):
    study = tuning_epochs(client, rule)
    for n in (14, 12, 10):
        assert annealed(study, n, 1, n - unreported, stride) is None
    assert annealed(study, 30, 1.2, 30, stride) <= 3 * stride
    assert annealed(study, 30, 0.93, 30, stride) is None
    assert study.best.params["n"] == 30


@pytest.mark.parametrize("earlier", [(14, 12, 10), (12, 12, 12), (40, 40, 40, 12)])
def test_a_parameter_that_does_not_set_the_length_spares_no_one(client, earlier):
    study = tuning_epochs(client)
    for n in earlier:
        annealed(study, n, 1, 40)
    assert annealed(study, 90, 0.97, 40) == 3


def test_a_short_run_is_not_stopped_at_its_own_last_step(client):
    study = tuning_epochs(client)
    annealed(study, 50, 1, 50)
    study.add([{"params": {"x": 1, "n": 9}}])
    assert train(study, lambda step: 0 if step < 9 else 5) is None


def tuning_batches(client, rule="asha"):
    sizes = {name: {"type": "int", "low": 1, "high": 999} for name in ("width", "batch", "n")}
    return client.create_study(spec(early_stopping=rule, space=sizes))


def counted(study, floor, batch, n=20):
    """The epoch at which it was stopped. Its steps count batches of 5,000 rows."""
    study.add([{"params": {"width": 64, "batch": batch, "n": n}, "repeat": True}])
    stride = math.ceil(5000 / batch)
    stopped = train(study, lambda step: floor + 1 - step / stride / n, range(stride, stride * n + 1, stride))
    return stopped and stopped // stride


@pytest.mark.parametrize(("rule", "epoch"), [("asha", 3), ("median", 2)])
def test_steps_that_count_batches_are_compared_at_equal_data(client, rule, epoch):
    study = tuning_batches(client, rule)
    assert [counted(study, floor, batch) for floor, batch in ((1.2, 128), (1.1, 256), (1, 64))] == [None] * 3
    assert counted(study, 0.9, 16) is None
    assert [counted(study, 1.3, batch) for batch in (500, 8)] == [epoch, epoch]
    assert f"at step {10 * epoch}," in study.trial(4).stop_reason


@pytest.mark.both_databases
def test_epochs_and_batch_size_may_both_be_tuned(client):
    study = tuning_batches(client)
    for floor, batch, n in ((1.02, 50, 14), (1.01, 200, 12), (1, 100, 10)):
        assert counted(study, floor, batch, n=n) is None
    assert counted(study, 0.93, 25, n=30) is None
    assert counted(study, 1.2, 500, n=30) == 3


def test_steps_that_already_count_data_are_left_alone_despite_a_chance_match(client):
    study = tuning_batches(client)

    def evaluated_every_few_batches(floor, batch, width):
        study.add([{"params": {"width": width, "batch": batch, "n": 1}, "repeat": True}])
        return train(study, lambda step: floor + 100 / step, range(batch, 1001, batch))

    evaluated_every_few_batches(1, 20, width=64)
    evaluated_every_few_batches(1, 10, width=128)
    assert evaluated_every_few_batches(0.9, 20, width=512) is None
    assert evaluated_every_few_batches(0.8, 20, width=256) is None
    assert evaluated_every_few_batches(9, 20, width=16) == 60
