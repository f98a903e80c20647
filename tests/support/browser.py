"""Debian's Chromium, headless, with every page error and outside request kept."""

from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

from support import program

PATIENCE_MS = 180_000


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def clean_page(browser, width=1360, height=900, **options):
    """A page that fails the test if a script throws, a dialog opens or it leaves this computer."""
    context = browser.new_context(viewport={"width": width, "height": height}, **options)
    context.set_default_timeout(PATIENCE_MS)
    page = context.new_page()
    problems = []

    def check_request(request):
        if urlsplit(request.url).hostname not in (None, "127.0.0.1", "localhost"):
            problems.append(f"request to {request.url}")

    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    page.on("request", check_request)
    try:
        yield page
    finally:
        context.close()
    assert not problems, problems


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    with clean_page(browser) as opened:
        yield opened
