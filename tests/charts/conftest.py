import pytest

from support.browser import chromium, clean_page


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    with clean_page(browser) as opened:
        yield opened
