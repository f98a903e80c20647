import signal

import pytest


@pytest.fixture
def make_rig(tmp_path, monkeypatch):
    rigs = []

    def make(kind):
        rigs.append(kind(tmp_path, monkeypatch))
        return rigs[-1]

    yield make
    for rig in rigs:
        rig.unplug()


@pytest.fixture(autouse=True)
def keep_signal_handlers():
    """Commands that are run in this process set their own."""
    handler = signal.getsignal(signal.SIGTERM)
    yield
    signal.signal(signal.SIGTERM, handler)
