import os

import pytest
from playwright.sync_api import expect

from tests.browser import CHROMIUM, new_page

expect.set_options(timeout=30_000)


@pytest.fixture
def page():
    if not CHROMIUM and not os.environ.get("CI"):
        pytest.skip("Chromium is not on PATH, and CHROMIUM does not name it")
    with new_page() as page:
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert not errors
    assert all(address.startswith(("http://127.0.0.1:", "data:")) for address in requests)
