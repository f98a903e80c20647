"""A gateway with no model commissions itself."""

import numpy as np
import pytest

from gearwarden.agent.protocol.commands import Rebaseline, Rollback, Shelve
from gearwarden.tools.simulator.player import PtyPlayer
from support.broker import wait_for
from support.gateway import MACHINE, TELEMETRY, Gateway

EVENTS, STATE = "gearwarden/gw/box/event", "gearwarden/gw/box/state"


@pytest.mark.slow
def test_it_learns_in_a_child_and_rebaseline_starts_over(tmp_path, broker, heard):
    # How other people's recordings name the channel must not hide it in the agent's own.
    picked = MACHINE.replace('unit = "m/s^2"', 'unit = "m/s^2"\ncolumn = "*_DE_time"')
    gateway = Gateway(
        tmp_path / "gw", broker.url, machine=picked, model=False, monitor="baseline_hours = 0.012"
    )
    snapshots = gateway.state / "machines/box/baseline"
    with gateway.gearbox(speed=20) as gearbox:
        with gateway.in_process():
            wait_for(lambda: len(list(snapshots.glob("*.wav"))) >= 3)
        early = min(snapshots.glob("*.wav"))
        with gateway.online(heard), gateway.remote(broker) as remote:
            model = heard.wait(STATE, lambda state: state["model"], baseline_progress=None)["model"]
            assert early.exists()
            gearbox.broken = True
            heard.wait(EVENTS, alarm="vibration", event="raise", severity="danger")
            remote.command("gw", "box", Shelve("vibration", 86_400))
            remote.command("gw", "box", Rebaseline(hours=2000))
            assert "new baseline" in heard.wait(EVENTS, alarm="vibration", event="clear")["message"]
            heard.wait(STATE, model=None, previous_model=model, baseline_progress=0)
            wait_for(lambda: not early.exists(), "the old snapshots to be deleted")
            heard.wait(EVENTS, alarm="vibration", event="unshelve")
            assert model in remote.command("gw", "box", Rollback()).message


@pytest.mark.slow
def test_telemetry_is_learned_too(tmp_path, broker, heard):
    settings = {"monitor": "baseline_hours = 0.001", "source": 'type = "serial-text"'}
    gateway = Gateway(tmp_path / "gw", broker.url, machine=TELEMETRY, model=False, **settings)
    noise, level = np.random.default_rng(0), [60]
    rows = (noise.normal(level[0], 0.5, (10, 1)) for _ in iter(int, 1))
    with PtyPlayer(rows, ["t"], [""], 200, link=gateway.port), gateway.in_process():
        heard.wait(STATE, lambda state: state["model"])
        level[0] = 80  # under the absolute limit
        heard.wait(EVENTS, event="raise", kind="machine")


def test_too_short_a_baseline_is_reported_and_gathered_again(tmp_path, broker, heard):
    gateway = Gateway(tmp_path / "gw", broker.url, model=False, monitor="baseline_hours = 0.0001")
    with gateway.gearbox(), gateway.in_process():
        heard.wait(EVENTS, alarm="agent.baseline")
    assert "over 0.0002 h" in heard.messages(EVENTS, alarm="agent.baseline")[0]["message"]
