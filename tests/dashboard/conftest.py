import pytest
from playwright.sync_api import expect

from graspd_cli.dashboard import login_link
from tests.dashboard.browser import CHROMIUM, chromium


# Not for the session: Playwright keeps an event loop running in this thread, which would upset other tests.
@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("there is no chromium on PATH")
    expect.set_options(timeout=40_000)
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    """Fails the test on a script error, a breach of the security policy, or a request that leaks or leaves."""
    faults = []

    def check_message(message):
        # Chromium also logs each refused or aborted request, which tests bring about on purpose.
        if message.type in ("error", "warning") and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    def check_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "data:")) or "graspd_" in request.url.partition("#")[0]:
            faults.append(request.url)

    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        opened = context.new_page()
        opened.set_default_timeout(40_000)
        opened.on("pageerror", lambda error: faults.append(error.stack))
        opened.on("console", check_message)
        opened.on("request", check_request)
        yield opened
    assert faults == []


@pytest.fixture
def visit(page, client):
    """Logs in and opens a view of the study `s`."""
    return lambda view="": page.goto(login_link(client, f"s/{view}".rstrip("/")))
