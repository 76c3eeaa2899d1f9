from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.analysis.studies import get, numbers, play, unit, with_values
from tests.support import spec

SPACE = {
    "lr": unit(0.1, 0.9, step=0.2),
    "a<b": {"type": "choice", "values": [1, True, "1", "adam"]},
    "value": {"type": "ordinal", "values": [32, 64, 128], "when": {"a<b": ["adam"]}},
}
TRIALS = [
    {"params": {"lr": 0.1, "a<b": 1}, "metrics": {"acc": 0.5, "ms": 1}},
    {"params": {"lr": 0.3, "a<b": True}, "metrics": {"acc": 0.9, "ms": 30}},
    {"params": {"lr": 0.5, "a<b": "1"}, "error": "crash"},
    {"params": {"lr": 0.7, "a<b": "adam", "value": 128}, "metrics": {"acc": 0.7, "ms": 2}},
    {"params": {"lr": 0.9, "a<b": "adam", "value": 32}},
]


@pytest.fixture
def study(client):
    objective = {"metric": "acc", "goal": "maximize"}
    created = client.create_study(spec(space=SPACE, objective=objective, constraints=["ms < 20"]))
    created.add(TRIALS)
    created.ask(worker="zed", host="node 1")
    return created


def test_filters_and_sorts(study, http):
    filters = {
        "lr=0.3": [1],
        "lr <= 0.3": [0, 1],
        "a<b=1": [0],
        "a<b=true": [1],
        'a<b="1"': [2],
        "a<b!=adam": [0, 1, 2],
        "params.value>=64": [3],
        "params.value!=32": [3],
        "value>0.6": [1, 3],
        "ms<1e1": [0, 3],
        "feasible=false": [1],
        "rank=1": [3],
        "host=node 1": [4],
        "worker=nobody": [],
        "origin=import": [0, 1, 2, 3],
    }
    assert {where: numbers(get(http, "trials", where=where)["trials"]) for where in filters} == filters
    sorts = {
        "rank": [3, 0, 1, 2, 4],
        "-value": [1, 3, 0, 2, 4],
        "-number": [4, 3, 2, 1, 0],
        "params.value": [4, 3, 0, 1, 2],
        "state": [0, 1, 3, 2, 4],
    }
    assert {sort: numbers(get(http, "trials", sort=sort)["trials"]) for sort in sorts} == sorts
    both = get(http, "trials", where=["lr>0.1", "lr<0.9"], state="complete", limit=1)
    assert (numbers(both["trials"]), both["total"]) == ([1], 2)


@pytest.mark.both_databases
@pytest.mark.parametrize("sort", ["number", "-value"])
def test_paging_repeats_and_skips_nothing_while_trials_arrive(client, http, sort):
    study, seen, cursor = with_values(client, [index % 4 for index in range(30)]), [], ""
    while cursor is not None:
        page = get(http, "trials", sort=sort, limit=7, cursor=cursor)
        seen, cursor = seen + page["trials"], page["next"]
        play(study, lambda _: 9, 1)
    expected = sorted(range(30), key=lambda number: number if sort == "number" else -(number % 4))
    assert [number for number in numbers(seen) if number < 30] == expected


@pytest.mark.both_databases
def test_bad_queries_are_refused_by_name(study, http):
    bad = [
        ("trials", "where", ["", "lr", "lr<", "nope=1", "lr<abc", "lr<[1]", "lr=\0", "lr<" + "[" * 5000]),
        ("trials", "sort", ["", "-", "nope", "\0"]),
        ("trials", "cursor", ["x", "1_2", "9" * 30]),
        ("changes", "cursor", ["1", "9" * 20 + "_1"]),
        ("changes", "since", [-2, 2**63, "x"]),
        ("history", "wait_seconds", ["nan", "inf", -1]),
        ("history", "limit", [0, 10**6]),
        ("effects", "metric", ["\0", "nope"]),
    ]
    for route, key, values in bad:
        for value in values:
            reply = http.get(f"/v1/studies/s/{route}", params={key: value})
            assert (reply.status_code, reply.json()["field"]) == (422, key), (route, value)


@pytest.mark.both_databases
def test_changes_page_within_one_revision_and_then_carry_only_news(client, http):
    study = with_values(client, range(25))
    pages = [get(http, "changes", limit=10)]
    while pages[-1]["next"]:
        pages.append(get(http, "changes", limit=10, cursor=pages[-1]["next"]))
    assert [number for page in pages for number in numbers(page["trials"])] == list(range(25))
    assert get(http, "changes", since=pages[-1]["revision"], wait_seconds=0.05)["trials"] == []
    study.exclude(7)
    (changed,) = get(http, "changes", since=pages[-1]["revision"])["trials"]
    assert (changed["number"], changed["excluded"]) == (7, True)


@pytest.mark.parametrize(("route", "key"), [("changes", "trials"), ("history", "points")])
def test_a_long_poll_ends_with_the_next_change(client, http, route, key):
    study = client.create_study(spec())
    study.ask()
    with ThreadPoolExecutor() as pool:
        polls = [pool.submit(get, http, route, since=study.info().revision, wait_seconds=300) for _ in range(3)]
        with pytest.raises(TimeoutError):
            polls[0].result(0.2)
        study.tell(0, 1)
        assert [numbers(poll.result()[key]) for poll in polls] == [[0]] * 3
