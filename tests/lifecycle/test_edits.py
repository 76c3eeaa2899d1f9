import pytest

from graspd import Conflict, Invalid, SpecConflict
from graspd.errors import ResultConflict
from graspd_server.search import Search
from tests.support import LINE, spec

CHOICE = {"c": {"type": "choice", "values": ["a", "b"]}}
SAMPLERS = ["random", "grid", "tpe", "gp", "grasp", "auto"]


def finish(study, metrics=lambda p: {"value": p["x"]}):
    seen = []
    while trials := study.ask().trials:
        study.tell(trials[0].number, metrics=metrics(trials[0].params))
        seen.append(trials[0].params)
    return seen


@pytest.mark.both_databases
def test_creating_a_study_again_joins_it_or_shows_the_difference(http):
    assert [http.post("/v1/studies", json=spec()).status_code for _ in range(2)] == [201, 200]
    reply = http.post("/v1/studies", json=spec(space={"x": {"type": "float", "low": 0, "high": 2}}))
    assert reply.status_code == 409
    assert reply.json()["difference"] == [{"key": "space.x.high", "old": 1, "new": 2}]
    assert "graspd apply" in reply.json()["detail"]


@pytest.mark.both_databases
def test_budget_edits_apply_by_themselves_and_an_earlier_file_still_joins(client):
    study = client.create_study(spec(max_trials=2))
    finish(study)
    client.create_study(spec(max_trials=5))
    client.create_study(spec(max_trials=2))
    assert len(finish(study)) == 3
    assert client.create_study(spec(max_trials=2), revert=True).info().spec.max_trials == 2
    with pytest.raises(SpecConflict, match="sampler"):
        client.create_study(spec(max_trials=9, sampler="tpe"))


def test_a_conflict_offers_apply_only_for_an_edit_that_it_would_take(client):
    study = client.create_study(spec())
    study.tell(study.ask().trials[0].number, error="no such metric")
    with pytest.raises(SpecConflict, match=r"`graspd delete s`.*`graspd apply` refuses"):
        client.create_study(spec(objective="loss"))
    with pytest.raises(SpecConflict, match="`graspd apply` edits it"):
        client.create_study(spec(sampler="tpe"))


@pytest.mark.both_databases
def test_an_edit_that_leaves_the_space_alone_applies_without_reading_the_history_again(client, monkeypatch):
    study = client.create_study(spec(max_trials=10))
    finish(study)
    observed, observe = set(), Search.observe
    monkeypatch.setattr(Search, "observe", lambda s, new: (observed.update(t.number for t in new), observe(s, new)))
    client.apply(spec(max_trials=20, sampler="grid"))
    assert len(finish(study)) == 10
    assert study.trial(10).origin == "grid"
    assert min(observed) >= 9


@pytest.mark.both_databases
def test_a_changed_command_needs_a_flag(client):
    client.create_study(spec(fingerprint="one")).ask()
    assert client.create_study(spec(max_trials=7)).info().spec.fingerprint == "one"
    for edit in (client.create_study, client.apply):
        with pytest.raises(Conflict, match="--new-command"):
            edit(spec(fingerprint="two"))
    assert client.create_study(spec(fingerprint="two"), new_command=True).info().spec.fingerprint == "two"


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_live_edit_keeps_the_history_and_steers_new_trials(client, sampler):
    study = client.create_study(spec(space=LINE | CHOICE, max_trials=12))
    before = finish(study)
    space = {
        "x": {"type": "float", "low": 0.5, "high": 2},
        "c": {"type": "choice", "values": ["b", "z"]},
        "depth": {"type": "int", "low": 1, "high": 9, "default": 3},
    }
    edited = spec(space=space, sampler=sampler, max_trials=24, require=["x * depth <= 6"])
    assert client.apply(edited, dry_run=True).study.state == "done"
    assert client.apply(edited).study.state == "running"
    after = finish(study)
    assert [trial.params for trial in study.trials()][:12] == [params | {"depth": 3} for params in before]
    assert len(after) == 12
    assert all(p["x"] >= 0.5 and p["c"] != "a" and p["x"] * p["depth"] <= 6 for p in after)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"objective": {"goal": "maximize"}}, "objective"),
        ({"space": LINE}, r"space\.c.*narrow it"),
        ({"space": CHOICE | {"x": {"type": "int", "low": 0, "high": 1}}}, r"space\.x\.type"),
        ({"space": LINE | CHOICE | {"y": LINE["x"]}}, r"space\.y.*default"),
        ({"space": CHOICE | {"x": LINE["x"] | {"when": {"c": ["a"]}}}}, r"space\.x\.when"),
        ({"constraints": ["size < 3"]}, "did not report size"),
        ({"confirm": {"top": 1, "repeats": 2}}, "max_trials"),
    ],
)
def test_an_edit_that_changes_the_meaning_of_results_is_refused(client, edit, cause):
    original = spec(space=LINE | CHOICE, max_trials=8)
    study = client.create_study(original)
    finish(study)
    before = study.info().model_dump(exclude={"now"}), list(study.trials())
    with pytest.raises(Conflict, match=cause):
        client.apply(original | edit)
    assert (study.info().model_dump(exclude={"now"}), list(study.trials())) == before


@pytest.mark.both_databases
def test_an_exhausted_space_goes_on_once_widened(client):
    study = client.create_study(spec(space={"x": {"type": "int", "low": 1, "high": 3}}))
    assert len(finish(study)) == 3
    client.apply(spec(space={"x": {"type": "int", "low": 1, "high": 5}}))
    assert sorted(params["x"] for params in finish(study)) == [4, 5]


@pytest.mark.both_databases
def test_a_queued_trial_that_no_longer_fits_is_not_handed_out(client):
    study = client.create_study(spec())
    study.add([{"params": {"x": 0.9}}])
    client.apply(spec(require=["x < 0.5"]))
    assert study.ask().trials[0].params["x"] < 0.5
    assert study.trial(0).state == "cancelled"


@pytest.mark.both_databases
def test_a_rule_that_nothing_meets_is_reported(client):
    with pytest.raises(Invalid, match="no point"):
        client.create_study(spec(require=["x > 2"]))
    with pytest.raises(Invalid, match=r"hardly a point.*x is continuous"):
        client.create_study(spec(sampler="tpe", require=["x * 2 == 1"]))
    with pytest.raises(Invalid, match="default point"):
        client.create_study(spec(space={"x": LINE["x"] | {"default": 0.1}}, require=["x > 0.5"]))
    assert client.studies() == []


@pytest.mark.both_databases
def test_the_best_trial_is_always_feasible_and_follows_an_edited_bound(client):
    study = client.create_study(spec(constraints=["size <= 5"]))
    study.add(
        [{"params": {"x": x}, "metrics": {"value": x, "size": size}} for x, size in [(0.1, 9), (0.2, 5), (0.3, 1)]]
    )
    assert study.best.value == 0.2
    for bound, best in [("size < 5", 0.3), ("size < 1", None), ("size > 0", 0.1)]:
        chosen = client.apply(spec(constraints=[bound])).study.best
        assert (chosen and chosen.value) == best


@pytest.mark.both_databases
def test_the_result_of_several_objectives_is_the_pareto_front(client):
    study = client.create_study(
        spec(objective=["cost", {"metric": "score", "goal": "maximize"}], constraints=["cost < 9"])
    )
    results = [(3, 5), (1, 1), (4, 4), (9, 9), (2, 3)]
    study.add([{"params": {"x": c / 10}, "metrics": {"cost": c, "score": s}} for c, s in results])
    assert ([trial.number for trial in study.pareto()], study.best) == ([1, 4, 0], None)
    narrowed = {"x": {"type": "float", "low": 0.25, "high": 1}}
    client.apply(study.info().spec.model_dump() | {"space": narrowed})
    assert [trial.number for trial in study.pareto()] == [1, 4, 0]


@pytest.mark.both_databases
def test_the_default_point_runs_first_then_queued_ones(client):
    study = client.create_study(spec(space={"x": LINE["x"] | {"default": 0.25}} | CHOICE, max_trials=3))
    study.add([{"params": {"c": "b"}}, {"params": {"x": 1, "c": "a"}, "value": 3}])
    trials = study.ask(count=9).trials
    assert [trial.params for trial in trials[:2]] == [{"x": 0.25, "c": "a"}, {"x": 0.25, "c": "b"}]
    assert (len(trials), study.best.origin) == (3, "import")


@pytest.mark.both_databases
def test_own_points_are_added_all_or_not_at_all(client):
    study = client.create_study(spec(max_trials=2))
    with pytest.raises(Invalid, match=r"trials\.1: x: 7"):
        study.add([{"params": {"x": 0}}, {"params": {"x": 7}}])
    with pytest.raises(Conflict, match="room for 2"):
        study.add([{"params": {"x": x / 4}} for x in range(3)])
    added = study.add([{"params": {"x": 0}}, {"params": {"x": 0.0}}, {"params": {"x": 0}, "repeat": True}])
    assert (added.numbers, added.skipped, study.trial(1).repeat) == ([0, 1], [1], 1)


@pytest.mark.both_databases
def test_a_study_starts_from_the_results_of_another_that_fit(client):
    first = client.create_study(spec(name="first"))
    first.add([{"params": {"x": x / 4}, "value": x} for x in range(4)] + [{"params": {"x": 0.1}, "error": "crashed"}])
    first.exclude(0)
    space = {"x": {"type": "float", "low": 0, "high": 0.5}, "c": CHOICE["c"] | {"default": "b"}}
    second = client.create_study(spec(space=space, max_trials=1))
    assert len(second.start_from("first").numbers) == 3
    assert (second.best.params, second.info().spent, second.info().counts.failed) == ({"x": 0.25, "c": "b"}, 0, 1)


def test_a_study_in_which_nothing_succeeded_passes_no_failure_on(client):
    broken = client.create_study(spec(name="broken"))
    broken.tell(broken.ask().trials[0].number, error="command not found")
    assert client.create_study(spec()).start_from("broken").numbers == []


@pytest.mark.both_databases
def test_excluding_a_bogus_best_reopens_a_study_that_it_ended(client):
    study = client.create_study(spec(stop={"target": 0}))
    study.add([{"params": {"x": 0.1}, "value": 1}, {"params": {"x": 0.2}, "value": -99}])
    study.exclude(1)
    assert (study.best.value, study.info().state) == (1, "running")
    study.restore(1)
    assert (study.best.value, study.info().state) == (-99, "done")


@pytest.mark.both_databases
def test_a_cancelled_trial_takes_no_result_and_a_failed_one_can_be_retried(client):
    study = client.create_study(spec(max_trials=2))
    first, second = study.ask(count=2, lease_seconds=60).trials
    study.cancel(0)
    assert study.heartbeat(0, attempt=first.attempt).reason == "cancelled"
    with pytest.raises(ResultConflict):
        study.tell(0, 1.0)
    study.tell(1, attempt=second.attempt, error="disk full")
    assert study.info().state == "done"
    study.retry(1)
    assert study.tell(1, attempt=second.attempt, error="disk full").state == "queued"
    assert finish(study) == [second.params]


def bowl(params):
    return {"value": (params["x"] - 0.9) ** 2 + (params.get("y", 0.1) - 0.8) ** 2 + "cab".index(params.get("c", "c"))}


def test_a_result_that_a_new_rule_forbids_no_longer_draws_the_search(client):
    plane = spec(space=LINE | {"y": LINE["x"]}, sampler="auto", seed=0)
    study = client.create_study(plane | {"max_trials": 30})
    finish(study, bowl)
    client.apply(plane | {"max_trials": 50, "require": ["x + y <= 1"]})
    lowest = min(bowl(params)["value"] for params in finish(study, bowl))
    assert lowest == pytest.approx(bowl({"x": 0.55, "y": 0.45})["value"], abs=0.002)


@pytest.mark.parametrize("sampler", ["tpe", "grasp"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"x": LINE["x"] | {"high": 0.25}, "y": LINE["x"]}, {"x": LINE["x"]}),
        (LINE, {"y": LINE["x"] | {"default": 0.1}}),
    ],
    ids=["wider range", "new parameter"],
)
def test_what_an_edit_adds_to_a_range_is_tried_at_once(client, sampler, before, after):
    study = client.create_study(spec(space=before, sampler=sampler, seed=0, max_trials=40))
    finish(study, bowl)
    client.apply(spec(space=before | after, sampler=sampler, seed=0, max_trials=50))
    finish(study, bowl)
    assert [study.trial(number).origin for number in (40, 41, 49)] == ["probe", "probe", sampler]
    assert study.best.value < 0.03


@pytest.mark.parametrize("sampler", ["tpe", "grasp", "gp", "auto"])
def test_a_new_choice_is_tried_on_the_best_params(client, sampler):
    study = client.create_study(spec(space=LINE | CHOICE, sampler=sampler, max_trials=12))
    finish(study, bowl)
    best = study.best.params
    client.apply(spec(space=LINE | {"c": {"type": "choice", "values": list("abcd")}}, sampler=sampler))
    study.ask(count=6)
    probes = [trial.params for trial in study.trials() if trial.origin == "probe"]
    assert [params for params in probes if params["c"] in "cd"] == [best | {"c": "c"}, best | {"c": "d"}]


def test_what_imported_results_left_out_is_tried(client):
    study = client.create_study(spec(sampler="tpe"))
    study.add([{"params": {"x": i / 100}, "value": i} for i in range(20)])
    trials = [study.trial(study.ask().trials[0].number) for _ in range(4)]
    assert [(trial.origin, int(3 * trial.params["x"])) for trial in trials[:2]] == [("probe", 1), ("probe", 2)]
    assert [trial.origin for trial in trials[2:]] == ["tpe"] * 2


def test_a_gap_that_no_allowed_point_fills_is_given_up(client):
    # The lowest third of this logarithmic range holds no whole number.
    space = LINE | {"n": {"type": "int", "low": 1, "high": 3, "log": True}}
    study = client.create_study(spec(space=space, sampler="tpe", require=["x < 0.3"]))
    study.add([{"params": {"x": i / 100, "n": 1 + i % 3}, "value": i} for i in range(20)])
    study.ask(count=4)
    assert [trial.origin for trial in study.trials("running")] == ["tpe"] * 4


@pytest.mark.both_databases
@pytest.mark.parametrize(("offset", "runs"), [(0, 10), (100, 20)])
def test_imported_points_run_here_only_if_their_results_prove_foreign(client, offset, runs):
    study = client.create_study(spec(space={"x": {"type": "int", "low": 0, "high": 19}}))
    study.add([{"params": {"x": x}, "value": x + offset} for x in range(0, 20, 2)])
    ran = [params["x"] for params in finish(study)]
    assert len(ran) == len(set(ran)) == runs
    assert [trial.repeat for trial in study.trials()][10:] == [int(x % 2 == 0) for x in ran]
