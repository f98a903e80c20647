import pytest

from support.broker import Subscriber, broker, wait_for  # noqa: F401
from support.browser import browser, page  # noqa: F401
from support.fleet import console_here
from support.shipped_broker import shipped  # noqa: F401


@pytest.fixture
def site(tmp_path, broker):  # noqa: F811
    with console_here(tmp_path / "console", broker.settings()) as running:
        yield running


@pytest.fixture
def send(broker):  # noqa: F811
    with Subscriber(broker.settings(), "unused") as client:
        yield lambda *messages: [client.publish(*message) for message in messages]


@pytest.fixture
def deliver(site, send):
    """Send, and return once the console has stored them all, whichever connection each took."""

    def until_stored(*messages):
        ingest = site.console.ingest
        wanted = ingest.accepted + len(messages)
        send(*messages)
        wait_for(lambda: ingest.accepted == wanted, "the console to take the messages")
        with site.console.database.write():  # begins once their transaction has ended
            pass

    return until_stored
