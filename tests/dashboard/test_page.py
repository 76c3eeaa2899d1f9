import re

from playwright.sync_api import expect

from graspd import Client
from graspd_cli.dashboard import login_link
from tests.analysis.studies import BRANCHED, CUBE, play, searched, unit, with_values
from tests.support import TOKEN, ServeProcess, spec

TABS = ("parameters", "trials", "curves", "workers", "sampler", "spec", "overview")
MARKUP = "<img src=x onerror=alert(1)>"


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def on_chart(page, label, expression):
    return page.get_by_role("img", name=label).evaluate(
        f"(canvas) => {{ const chart = Chart.getChart(canvas); return {expression} }}"
    )


def marks(page):
    """The trials in each series of the history chart."""
    series = "Object.fromEntries(chart.data.datasets.map((set) => [set.label, set.data.map((each) => each.trial)]))"
    return on_chart(page, "of each trial", series)


def tour(page):
    """Stops at each tab once it has loaded."""
    for tab in TABS:
        link = page.get_by_role("navigation").get_by_role("link", name=tab)
        link.click()
        expect(link).to_have_attribute("aria-current", "page")
        expect(page.locator("[aria-busy]")).to_have_count(0)
        expect(page.get_by_role("alert")).to_have_count(0)
        assert not re.search("NaN|undefined|Infinity|object Object", page.locator("main").inner_text())
        yield tab


def texts(page):
    return {tab: page.locator("main").inner_text() for tab in tour(page)}


def test_a_live_study_updates_with_only_its_changes(client, page, visit):
    study = play(client.create_study(spec(space=CUBE, max_trials=100)), lambda p: 1 + p["a"], 40, worker="w")
    visit()
    expect(card(page, "Is it working?")).to_contain_text("40 of 100")
    expect(card(page, "What matters?").locator("dt").first).to_have_text("a")
    replies = []
    page.on("response", lambda reply: "/history" in reply.url and replies.append(reply))
    play(study, lambda _: 0.125, 1, worker="w")
    expect(card(page, "What is best?")).to_contain_text("0.125")
    assert [point["number"] for reply in replies for point in reply.json()["points"]] == [40]
    assert (len(marks(page)["complete"]), marks(page)["best"]) == (41, [40])
    study.delete()
    expect(page.get_by_role("alert")).to_contain_text("no study named s")


def test_an_empty_study(client, page):
    page.goto(login_link(client))
    expect(card(page, "Studies")).to_contain_text("No studies yet")
    client.create_study(spec())
    page.get_by_role("link", name="s", exact=True).click()
    overview = texts(page)["overview"]
    assert "No results yet" in overview
    assert "graspd worker STUDY.yaml" in overview


def test_a_search_finds_a_study_that_is_too_old_for_the_list(client, page):
    for number in range(101):
        client.create_study(spec(name=f"study-{number:03}"))
    page.goto(login_link(client, ""))
    expect(card(page, "Studies")).to_contain_text("The latest 100 of 101")
    expect(card(page, "Studies")).not_to_contain_text("study-000")
    page.get_by_label("Find a study").press_sequentially("Y-000")
    expect(card(page, "Studies").get_by_role("link")).to_have_text(["study-000"])


def test_an_imported_best_is_labelled(client, page, visit):
    client.create_study(spec()).add([{"params": {"x": 0.1}, "value": 0.5}])
    visit()
    expect(card(page, "What is best?")).to_contain_text("Imported, not measured here")


def test_only_running_trials(client, page, visit):
    study = client.create_study(spec())
    first, _ = study.ask(count=2, worker="w", host="node1", gpus=["GPU-7"], lease_seconds=600).trials
    study.heartbeat(0, attempt=first.attempt, step=1, metrics={"value": 0.75})
    visit()
    seen = texts(page)
    assert "Waiting for the first result" in seen["overview"]
    assert "GPU-7" in seen["workers"]
    assert "1 trial:" in seen["curves"]
    expect(card(page, "Running now")).to_contain_text("0.75")


def test_only_failures(client, page, visit):
    study = client.create_study(spec())
    for trial in study.ask(count=10).trials:
        study.tell(trial.number, error="ImportError: torch", log="the last words")
    visit()
    assert "No trial has succeeded, and 10 failed. Trial 0: ImportError: torch" in texts(page)["overview"]
    page.get_by_role("link", name="See trial 0").click()
    expect(card(page, "End of the log")).to_contain_text("the last words")


def test_markup_in_names_stays_text(client, page, visit):
    space = {MARKUP: unit(), "constructor": {"type": "choice", "values": [MARKUP, None]}}
    space["__proto__"] = unit(when={"constructor": [None]})
    study = client.create_study(spec(space=space, objective=MARKUP, sampler="grasp", max_trials=60))
    for _ in range(10):
        play(study, lambda p: p[MARKUP], 4, worker=MARKUP, host=MARKUP, gpus=[MARKUP])
    (trial,) = study.ask().trials
    study.heartbeat(trial.number, attempt=trial.attempt, step=1, metrics={MARKUP: 1})
    study.tell(trial.number, error=MARKUP, log=f"</pre><script>alert(1)</script>{MARKUP}")
    visit()
    for tab in tour(page):
        assert tab == "curves" or MARKUP in page.locator("main").inner_text()
        expect(page.locator("main img")).to_have_count(0)
    visit(f"trials/{trial.number}")
    expect(card(page, "End of the log")).to_contain_text(f"</pre><script>alert(1)</script>{MARKUP}")
    expect(page.locator("main img, main script")).to_have_count(0)


def test_extreme_values(client, page, visit):
    values = iter([1.7e308, -1.7e308, 0, 5e-324] * 5)
    space = {"wide": unit(1e-300, 1e300, log=True), "fixed": unit(2, 2), "z": {"type": "normal", "log": True}}
    searched(client, lambda _: next(values), 20, space=space)
    visit()
    assert "-1.7e308" in texts(page)["overview"]


def test_a_wrong_token_and_a_used_link_lead_to_the_login_form(client, page, url):
    with_values(client, [0.25])
    link = login_link(client, "s")
    page.goto(link)
    button(page, "Log out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    page.goto(link)
    expect(page.get_by_role("alert")).to_contain_text("has been used")
    for token, outcome in (("wrong", "not valid"), ("wröng☃", "not valid"), (TOKEN, "0.25")):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text(outcome)
    assert page.url == f"{url}/#/studies/s"
    assert TOKEN not in page.evaluate("JSON.stringify([localStorage, sessionStorage, document.cookie])")


def test_an_admin_steers_by_keyboard(client, page, visit):
    study = with_values(client, [2.5, 1.5])
    study.ask()
    visit()
    for name, state in (("Pause", "paused"), ("Resume", "running")):
        button(page, name).press("Enter")
        expect(page.locator(".heading .badge")).to_have_text(state)
        assert study.info().state == state
    card(page, "What is best?").get_by_role("link", name="trial 1").press("Enter")
    button(page, "Exclude").press("Enter")
    expect(button(page, "Restore")).to_be_visible()
    page.go_back()
    expect(card(page, "What is best?")).to_contain_text("2.5")
    visit("trials/2")
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Cancel").press("Enter")
    expect(button(page, "Retry")).to_be_visible()
    assert study.trial(2).state == "cancelled"


def test_a_viewer_has_no_controls_and_is_logged_out_when_revoked(client, http, page, url):
    with_values(client, [1])
    with Client(url, http.post("/v1/tokens", json={"name": "viewer", "role": "read"}).json()["token"]) as viewer:
        page.goto(login_link(viewer, "s/trials/0"))
    expect(card(page, "Trial 0")).to_be_visible()
    expect(button(page, "Pause").or_(button(page, "Exclude"))).to_have_count(0)
    http.delete("/v1/tokens/viewer")
    page.get_by_role("link", name="Studies").click()
    expect(page.get_by_label("Token")).to_be_visible()


def test_each_kind_of_trial_has_its_mark_and_the_confirmed_winner_leads(client, page, visit):
    study = client.create_study(spec(constraints=["ms < 20"], confirm={"top": 2, "repeats": 2}, max_trials=6))
    study.add(
        [
            {"params": {"x": 0.1}, "metrics": {"value": 0.5, "ms": 99}},
            {"params": {"x": 0.2}, "metrics": {"value": 0.6, "ms": 1}},
            {"params": {"x": 0.3}, "metrics": {"value": 2.2, "ms": 1}, "stopped": True},
            {"params": {"x": 0.4}, "error": "crash"},
        ]
    )
    study.exclude(1)
    # Trial 4 was lucky, and trial 5 is the better one when rerun.
    values = iter([1, 2, 2.1, 1.7, 2.1, 1.8])
    for count in (2, 4):
        play(study, lambda _: {"value": next(values), "ms": 1}, count)
    visit()
    expect(card(page, "What is best?")).to_contain_text(re.compile(r"1\.75\s*value, by trial 5\s*confirmed"))
    shown = marks(page)
    del shown["best so far"]
    assert shown == {
        "infeasible": [0],
        "excluded": [1],
        "stopped early": [2],
        "failed": [3],
        "complete": [4, 5],
        "rerun": [6, 7, 8, 9],
        "confirmed winner": [5],
    }
    for number in (6, 7):
        study.exclude(number)
    expect(card(page, "What is best?")).to_contain_text("Not confirmed")


def test_a_winner_is_shown_with_its_crashed_reruns(client, page, visit):
    study = client.create_study(spec(confirm={"top": 1, "repeats": 3}, max_trials=4))
    for outcome in ({"value": 1}, {"value": 2}, {"value": 3}, {"error": "diverged"}):
        study.tell(study.ask().trials[0].number, **outcome)
    visit()
    expect(card(page, "What is best?")).to_contain_text("1 of its 3 reruns failed")


def test_a_winner_whose_reruns_were_identical_is_not_called_confirmed(client, page, visit):
    space = {"x": unit(default=1)}
    study = client.create_study(spec(space=space, confirm={"top": 1, "repeats": 2}, max_trials=6))
    for _ in range(6):
        play(study, lambda p: round(p["x"], 1), 1)
    visit()
    expect(card(page, "What is best?")).to_contain_text(
        re.compile(r"may be luck\.\s*Gain over the baseline: [\d.]+\.\D")
    )
    expect(card(page, "What is best?")).not_to_contain_text("confirmed")
    assert "confirmed winner" not in marks(page)


def test_several_objectives_show_the_front(client, page, visit):
    study = searched(client, lambda p: {"a": p["a"], "b": p["b"], "c": p["c"]}, 30, objective=["a", "b", "c"])
    visit()
    texts(page)
    rows = card(page, "Pareto front").locator("tbody a")
    expect(rows).to_have_text([str(trial.number) for trial in study.pareto()])


def test_slices_follow_the_space_and_a_brush_selects_trials(client, page, visit):
    study = searched(client, lambda p: p["x"], 40, space=BRANCHED | {"lr": unit(1e-5, 1, log=True)})
    visit("parameters")
    kinds = [on_chart(page, f"value against {name}", "chart.scales.x.type") for name in ("lr", "x")]
    assert kinds == ["logarithmic", "linear"]
    canvas = page.get_by_role("img", name="A line for each trial")
    canvas.scroll_into_view_if_needed()
    pixels = "[chart.scales.x.getPixelForValue(0), ...[0.5, 1.02].map((v) => chart.scales.y0.getPixelForValue(v))]"
    x, *heights = on_chart(page, "A line for each trial", pixels)
    start, end = ({"x": x, "y": y} for y in heights)
    canvas.drag_to(canvas, source_position=start, target_position=end)
    upper = sum(trial.params["x"] >= 0.5 for trial in study.trials())
    expect(card(page, "Parallel coordinates")).to_contain_text(f"{upper} trials selected")


def test_the_table_keeps_its_filter_and_order_in_the_url(client, page, visit):
    values = [(7 * number) % 120 for number in range(120)]
    with_values(client, values)
    visit("trials")
    page.get_by_label("Filter").fill("x >= 10, value < 100")
    page.keyboard.press("Enter")
    expect(card(page, "Trials")).to_contain_text("90 trials")
    page.get_by_role("link", name="value", exact=True).click()
    page.get_by_role("link", name="Next page").click()
    page.reload()
    expect(page.locator("tbody td:nth-child(3)")).to_have_text([str(v) for v in sorted(values[10:]) if v < 100][50:])
    page.get_by_label("Filter").fill("nonsense")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("is not a comparison")


def test_narrow_and_dark(client, page, visit):
    searched(client, lambda p: p["x" * 150], 30, space=CUBE | {"x" * 150: unit()})
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    visit()
    for tab in tour(page):
        assert page.evaluate("document.documentElement.scrollWidth") == 360, tab
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 23)")
    button(page, "Light").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(244, 245, 248)")


def test_under_a_path_prefix_through_a_restart_and_on_to_the_api_docs(database, page):
    prefix = "/tools/graspd"
    with ServeProcess(database, "--root-path", prefix) as server, Client(server.url + prefix, TOKEN) as client:
        study = with_values(client, [2.5])
        paths = []
        page.on("request", lambda request: paths.append(request.url))
        page.goto(login_link(client, "s"))
        expect(card(page, "What is best?")).to_contain_text("2.5")
        server.kill()
        expect(page.locator("main")).to_contain_text("does not answer")
        server.start()
        play(study, lambda _: 1.5, 1)
        expect(card(page, "What is best?")).to_contain_text("1.5")
        page.get_by_role("link", name="API").click()
        expect(page.get_by_text("Get Importance")).to_be_visible()
        assert [path for path in paths if not path.startswith((f"{server.url}{prefix}/", "data:"))] == []
