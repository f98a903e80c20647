"""An alarm ends only for a reason, whatever happens to the gateway's files and names."""

import shutil
import signal

import numpy as np
import pytest

from gearwarden.agent.delivery import echoes
from gearwarden.agent.protocol.alarm_state import Seen
from gearwarden.agent.protocol.commands import Acknowledge, ListFiles, Rebaseline, Shelve
from gearwarden.models.bundle.file import bundle_version
from gearwarden.models.events import Condition
from gearwarden.models.machine.description import parse_machine
from gearwarden.tools.remote.client import RemoteError
from gearwarden.tools.simulator.player import PtyPlayer
from gearwarden.tools.simulator.simulator import Simulator
from support.broker import Broker, Subscriber, wait_for
from support.gateway import MACHINE, TELEMETRY, Gateway, bundle, machine_text, push

EVENTS, STATE = "gearwarden/gw/box/event", "gearwarden/gw/box/state"
NOTICES, STATUS = "gearwarden/gw/_gateway/event", "gearwarden/gw/status"


@pytest.fixture
def alarmed(tmp_path, broker, heard):
    """A stopped gateway whose pushed model has raised a danger. The gearbox is still broken."""
    gateway = Gateway(tmp_path / "gw", broker.url, model=False)
    with gateway.gearbox(speed=30) as gateway.box:
        with gateway.online(heard), gateway.remote(broker) as remote:
            push(remote, "gw", "box", bundle())
            gateway.box.broken = True
            heard.wait(EVENTS, alarm="vibration", severity="danger")
            remote.command("gw", "box", Acknowledge("vibration"))
        yield gateway


def judged(gateway, broker, machine="box", windows=60):
    """The state, once there has been ample time for an alarm to clear."""
    with gateway.remote(broker) as remote:
        wait_for(lambda: remote.state("gw", machine).samples > windows * 2000)
        return remote.state("gw", machine)


@pytest.mark.parametrize("harm", ["truncate one", "truncate both", "respell", "add a part"])
def test_the_model_and_its_danger_outlast(alarmed, broker, heard, harm):
    if harm == "respell":
        alarmed.machine_file.write_text(MACHINE.replace("m/s^2", "m/s²"))
    elif harm == "add a part":
        alarmed.machine_file.write_text(MACHINE + '[[bearing]]\nname = "6309"\n')
    else:
        for path in alarmed.state.glob("ledger*" if harm == "truncate both" else "ledger.json"):
            path.write_bytes(path.read_bytes()[:40])
    with alarmed.online(heard):
        state = judged(alarmed, broker)
    assert (state.model, state.verdict.standing) == (bundle_version(bundle()), "danger")
    assert not state.learning and not alarmed.stored(alarm="vibration", event="clear")
    assert len(alarmed.stored(alarm="vibration", event="raise", severity="danger")) == 1


def test_a_renamed_machine_keeps_its_model_and_alarm_and_a_removed_one_ends(alarmed, broker, heard):
    alarmed.machine_file.write_text(machine_text("gearbox 2"))
    with alarmed.online(heard), alarmed.remote(broker) as remote:
        state = judged(alarmed, broker, "gearbox 2", 10)
        ending = heard.wait(EVENTS, alarm="vibration", event="clear")["evidence"]["ending"]
        assert (ending, state.model) == ("machine_renamed", bundle_version(bundle()))
        (alarm,) = (alarm for alarm in state.alarms if alarm.event.alarm == "vibration")
        assert (alarm.event.severity, alarm.acknowledged_by) == ("danger", "ana")
        assert remote.query("gw", "gearbox 2", ListFiles("captures")).files
        wait_for(lambda: not remote.retained(STATE))

    # Another kind of machine on the same sensor inherits nothing.
    alarmed.machine_file.write_text(machine_text("fan").replace("1500", "2950"))
    with alarmed.online(heard), alarmed.remote(broker) as remote:
        clear = heard.wait("gearwarden/gw/gearbox 2/event", alarm="vibration", event="clear")
        assert clear["evidence"]["ending"] == "machine_removed"
        assert remote.state("gw", "fan").model is None
        for kind in ("state", "description"):
            wait_for(lambda kind=kind: not remote.retained(f"gearwarden/gw/gearbox 2/{kind}"))


def test_a_wiped_gateway_learns_nothing_until_a_person_speaks(alarmed, broker, heard):
    shutil.rmtree(alarmed.state)
    with alarmed.online(heard), alarmed.remote(broker) as remote:
        heard.wait(NOTICES, alarm="agent.state_lost")
        assert "vibration alarm was on" in heard.wait(EVENTS, alarm="agent.baseline")["message"]
        alarmed.box.broken = False
        assert "state was lost" in remote.state("gw", "box").learning.paused
        remote.command("gw", "box", Rebaseline())
        clear = heard.wait(EVENTS, alarm="agent.baseline", event="clear")
        assert (clear["evidence"]["ending"], clear["evidence"]["by"]) == ("new_baseline", "ana")
        wait_for(lambda: not remote.state("gw", "box").learning.paused)


def test_an_alarm_that_a_new_model_does_not_see_is_not_said_to_be_gone(alarmed, broker, heard):
    with alarmed.remote(broker) as remote:
        push(remote, "gw", "box", bundle(MACHINE, seed=2))
    alarmed.box.broken = False
    with alarmed.online(heard):
        evidence = heard.wait(EVENTS, alarm="vibration", event="clear")["evidence"]
    assert (evidence["ending"], evidence["by"]) == ("model_changed", "ana")


def test_a_limit_alarm_is_raised_once_and_still_clears_with_the_model_gone(tmp_path, broker, heard):
    rms = float(np.std(Simulator(parse_machine(MACHINE, ""), seed=7).read(2)))
    limited = MACHINE.replace('unit = "m/s^2"', f'unit = "m/s^2"\nhigh = {rms / 2}')
    gateway = Gateway(tmp_path / "gw", broker.url, machine=limited, model=bundle())
    with gateway.gearbox(speed=30):
        with gateway.online(heard):
            alarm = heard.wait(EVENTS, kind="machine", severity="danger")["alarm"]
        for path in gateway.folder.rglob("*.gwm"):
            path.write_bytes(b"")
        with gateway.online(heard):
            assert judged(gateway, broker, windows=30).model is None
        gateway.machine_file.write_text(limited.replace(f"{rms / 2}", f"{rms * 9}"))
        with gateway.online(heard):
            clear = heard.wait(EVENTS, alarm=alarm, event="clear")
    assert len(gateway.stored(alarm=alarm, event="raise")) == 1
    assert clear["evidence"]["ending"] == "settings_changed"


def test_a_state_folder_deleted_under_the_agent_loses_no_event_and_no_model(alarmed, broker, heard):
    with alarmed.in_process() as agent:
        heard.wait(STATUS, boot=agent.reporter.boot)
        broker.stop()
        agent.notice("agent.unsent", Condition("warning", "x"))
        unsent = alarmed.wait_stored(alarm="agent.unsent")
        alarmed.state.rename(alarmed.folder / "gone")
        shutil.rmtree(alarmed.folder / "gone", ignore_errors=True)
        wait_for(lambda: list(alarmed.state.rglob("*.gwm")))
    broker.start()
    with alarmed.online(heard):
        heard.wait(NOTICES, id=unsent["id"])
        heard.wait(NOTICES, alarm="agent.state_lost")
        assert judged(alarmed, broker, windows=1).model == bundle_version(bundle())


def test_acts_apply_to_what_the_person_saw(tmp_path, broker, heard):
    settings = {"source": 'type = "serial-text"', "monitor": "baseline_hours = 0"}
    gateway = Gateway(tmp_path / "gw", broker.url, machine=TELEMETRY, model=False, **settings)
    noise, level = np.random.default_rng(0), [99]
    rows = (noise.normal(level[0], 0.5, (10, 1)) for _ in iter(int, 1))
    with (
        PtyPlayer(rows, ["t"], [""], 500, link=gateway.port),
        gateway.online(heard),
        gateway.remote(broker) as remote,
    ):
        name = heard.wait(EVENTS, kind="machine", severity="danger")["alarm"]
        with pytest.raises(RemoteError, match="risen from warning to danger"):
            remote.command("gw", "box", Shelve(name, 3600, Seen("warning")))
        for note in ("first", "second"):
            remote.command("gw", "box", Acknowledge(name), note=note)
        assert [e["evidence"]["note"] for e in gateway.stored(event="acknowledge")] == [
            "first",
            "second",
        ]
        (old,) = remote.state("gw", "box").alarms
        remote.command("gw", "box", Shelve(name, 3600, Seen("danger")))
        level[0] = 60
        assert heard.wait(EVENTS, alarm=name, event="clear")["evidence"]["ending"] == "measured"
        assert remote.state("gw", "box").shelved[0].by == "ana"
        remote.command("gw", "box", Shelve(name, 0))
        level[0] = 99
        assert "shelved" not in gateway.wait_stored(2, alarm=name, event="raise")["evidence"]
        with pytest.raises(RemoteError, match="this is a new one"):
            remote.command("gw", "box", Acknowledge(name, Seen("danger", old.since)))


def test_two_gateways_with_one_name_say_so_and_neither_is_healthy(gateway, broker, heard, tmp_path):
    twin = Gateway(tmp_path / "twin", broker.url)
    with gateway.gearbox(), twin.gearbox(), gateway.in_process(), twin.in_process():
        warning = heard.wait(NOTICES, alarm="agent.duplicate_name")
        state = heard.wait(
            STATE, lambda s: s["sequence"] > warning["sequence"], store=warning["store"]
        )
    assert state["verdict"]["standing"] == "not_judged"


def test_restarts_and_a_replacement_are_no_second_gateway(gateway, broker, heard, tmp_path):
    for one in (gateway, gateway, Gateway(tmp_path / "spare", broker.url)):
        with one.online(heard), one.remote(broker) as remote:
            remote.state("gw", "box")
        assert not one.stored(alarm="agent.duplicate_name")


@pytest.mark.parametrize(
    ("rule", "alarm"),
    [
        ("gearwarden/gw/_gateway/event", "agent.broker_refuses"),
        ("gearwarden/#", "agent.unconfirmed"),
    ],
)
def test_an_event_that_a_3_1_1_broker_swallows_is_noticed_and_sent_again(
    tmp_path, monkeypatch, rule, alarm
):
    monkeypatch.setattr(echoes, "ECHO_SECONDS", 0.2)
    (acl := tmp_path / "acl").write_text(f"topic deny {rule}\ntopic readwrite #\n")
    with (
        Broker(tmp_path / "broker", f"allow_anonymous true\nacl_file {acl}") as broker,
        Subscriber(broker.settings()) as heard,
    ):
        beat = "[report]\nheartbeat_seconds = 1"
        gateway = Gateway(tmp_path / "gw", broker.url, mqtt='protocol = "3.1.1"', tables=beat)
        with gateway.in_process() as agent:
            agent.notice("agent.test", Condition("warning", "x"))
            gateway.wait_stored(alarm=alarm)
            assert not heard.messages(NOTICES)
            acl.write_text("topic readwrite #\n")
            broker.process.send_signal(signal.SIGHUP)
            heard.wait(NOTICES, alarm="agent.test")
            wait_for(lambda: not gateway.rows("outbox"))
