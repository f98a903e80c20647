"""An alarm's severity is the one that the limits and the model now in force give."""

from itertools import repeat

import numpy as np
import pytest

from gearwarden.agent.protocol.commands import Rollback, Shelve
from gearwarden.tools.simulator.player import PtyPlayer
from support.broker import wait_for
from support.gateway import MACHINE, TELEMETRY, Gateway, bundle, push

EVENTS, STATE = "gearwarden/gw/box/event", "gearwarden/gw/box/state"
LOUDER = 3  # 6.6 m/s², and a warning by the model
TRUE_DANGER = 7.5
AMPLE_WINDOWS = 80


def limit(**levels):
    return '[[limit]]\nunit = "m/s^2"\n' + "".join(f"{k} = {v}\n" for k, v in levels.items())


@pytest.fixture
def warned(gateway, broker, heard):
    """A stopped gateway whose model has raised a warning. The gearbox is still too loud."""
    with gateway.gearbox(speed=30) as gateway.box:
        gateway.box.gain = LOUDER
        with gateway.online(heard):
            heard.wait(EVENTS, alarm="vibration", severity="warning")
        yield gateway


@pytest.fixture
def push_limits(cli, tmp_path):
    def run(text):
        (path := tmp_path / "pushed.toml").write_text(text)
        cli("push", path, "gw")

    return run


def settled(gateway, broker):
    """The vibration alarm's raises and clears, once it has had ample time to change."""
    with gateway.remote(broker) as remote:
        enough = remote.state("gw", "box").samples + 2000 * AMPLE_WINDOWS
        wait_for(lambda: remote.state("gw", "box").samples > enough)
    events = gateway.stored(alarm="vibration")
    return [(e["event"], e["severity"]) for e in events if e["event"] in ("raise", "clear")]


LIFTED = [("raise", "warning"), ("raise", "danger")]
LOWERED = [*LIFTED, ("clear", "danger"), ("raise", "warning")]


@pytest.mark.parametrize("mend", ["rollback", "push", "push as a warning"])
def test_a_mistaken_limit_is_taken_back(warned, broker, heard, push_limits, mend):
    with warned.online(heard), warned.remote(broker) as remote:
        push_limits(limit(danger=0.01))
        heard.wait(EVENTS, alarm="vibration", severity="danger")
        remote.command("gw", "box", Shelve("vibration", 3600))
        if mend == "rollback":
            remote.command("gw", "box", Rollback())
        else:
            push_limits(limit(danger=1000) if mend == "push" else limit(warning=0.01))
        assert settled(warned, broker) == LOWERED
        state = remote.state("gw", "box")
    (clear,) = warned.stored(alarm="vibration", event="clear")
    assert (clear["evidence"]["ending"], clear["evidence"]["by"]) == ("settings_changed", "ana")
    assert "goes on as a warning" in clear["message"]
    # The shelving of the false danger would hide a true one.
    assert (state.verdict.standing, state.shelved) == ("warning", [])
    verdicts = [state["verdict"]["standing"] for state in heard.messages(STATE)]
    assert "healthy" not in verdicts[verdicts.index("warning") :]


def test_a_mistaken_limit_is_mended_in_the_machine_file(warned, broker, heard):
    for danger, story in ((0.01, LIFTED), (1000, LOWERED)):
        warned.machine_file.write_text(MACHINE + limit(danger=danger))
        with warned.online(heard):
            assert settled(warned, broker) == story
    assert "machine file was changed" in warned.wait_stored(event="clear")["message"]


def test_a_models_danger_falls_only_under_a_model_that_finds_less(tmp_path, broker, heard):
    gateway = Gateway(tmp_path / "gw", broker.url, model=bundle(gain=2.5))
    with gateway.gearbox(speed=30) as box:
        box.gain = 8
        with gateway.online(heard), gateway.remote(broker) as remote:
            heard.wait(EVENTS, alarm="vibration", severity="warning")
            for seed in (1, 2):  # each finds its danger only once it has diagnosed
                push(remote, "gw", "box", bundle(seed=seed))
                assert settled(gateway, broker) == LIFTED
            push(remote, "gw", "box", bundle(gain=2.5))
            assert settled(gateway, broker) == LOWERED
    assert gateway.wait_stored(event="clear")["evidence"]["ending"] == "model_changed"


def test_a_danger_that_passes_the_new_limit_too_names_it(warned, broker, heard, push_limits):
    with warned.online(heard), warned.remote(broker) as remote:
        for danger in (0.01, 0.02):
            push_limits(limit(danger=danger))
            assert settled(warned, broker) == LIFTED
            (alarm,) = (a for a in remote.state("gw", "box").alarms if a.event.alarm == "vibration")
            assert alarm.event.evidence["limit"] == danger


def test_a_lifted_warning_that_is_neither_past_its_limit_nor_gone_comes_back(
    warned, broker, heard, push_limits
):
    with warned.online(heard), warned.remote(broker) as remote:
        push_limits(limit(danger=0.01))
        heard.wait(EVENTS, alarm="vibration", severity="danger")
        warned.box.gain = 0.3  # it idles, which shows no cure
        settled(warned, broker)
        remote.command("gw", "box", Rollback())
        assert settled(warned, broker) == LOWERED
    assert warned.stored(alarm="vibration")[-1]["evidence"]["layer"] == "condition"


def test_a_slow_values_danger_falls_to_its_warning(tmp_path, broker, heard):
    settings = {"source": 'type = "serial-text"', "monitor": "baseline_hours = 0"}
    gateway = Gateway(tmp_path / "gw", broker.url, machine=TELEMETRY, model=False, **settings)
    warning = '[[limit]]\nunit = "degC"\nwarning = 50\n'
    with PtyPlayer(repeat(np.full((10, 1), 60.0)), ["t"], [""], 200, link=gateway.port):
        for raises, high in enumerate(("90", "9", "90"), 1):
            gateway.machine_file.write_text(TELEMETRY.replace("90", high) + warning)
            with gateway.online(heard):
                gateway.wait_stored(raises, alarm="telemetry", event="raise")
    assert [(e["event"], e["severity"]) for e in gateway.stored(alarm="telemetry")] == LOWERED


def test_no_other_change_lowers_a_danger(warned, broker, heard, push_limits):
    with warned.online(heard):
        push_limits(limit(danger=TRUE_DANGER))
        warned.box.gain = 1.3 * LOUDER
        assert heard.wait(EVENTS, severity="danger")["evidence"]["limit"] == TRUE_DANGER
        warned.box.gain = LOUDER
        push_limits(limit(warning=0.01, danger=TRUE_DANGER))
        assert settled(warned, broker) == LIFTED
    with warned.online(heard):
        assert settled(warned, broker) == LIFTED
