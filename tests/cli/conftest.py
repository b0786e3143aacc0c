import os

import pytest
from playwright.sync_api import expect

from tests.browser import CHROMIUM, WINDOW, new_browser

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def browser():
    if not CHROMIUM and not os.environ.get("CI"):
        pytest.skip("Chromium is not on PATH, and CHROMIUM does not name it")
    with new_browser() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A fresh tab. Its scripts must raise no error, and must ask nothing of any other computer."""
    requests, errors = [], []
    with browser.new_page(viewport=WINDOW) as page:
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert not errors
    assert all(address.startswith(("http://127.0.0.1:", "data:")) for address in requests)
