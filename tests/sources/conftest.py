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
