"""A person teaches a gateway what is normal, and no fault is learned without their word."""

import numpy as np
import pytest

from gearwarden.agent.lifecycle import unusual_running
from gearwarden.agent.lifecycle.trainer import Trained, Trainer, TrainingJob
from gearwarden.agent.monitoring.captures import save_blocks
from gearwarden.agent.monitoring.timed_block import TimedBlock
from gearwarden.agent.protocol.alarm_state import Seen
from gearwarden.agent.protocol.commands import Accept
from gearwarden.models.bundle.file import bundle_version
from gearwarden.models.machine.description import parse_machine
from gearwarden.tools.simulator.player import PtyPlayer
from gearwarden.tools.simulator.schedule import Fault, Point, Schedule
from gearwarden.tools.simulator.simulator import Simulator
from gearwarden.tools.training.gateway import run_job
from support.broker import wait_for
from support.gateway import MACHINE, TELEMETRY, Gateway, bundle, machine_text

EVENTS, STATE = "gearwarden/gw/box/event", "gearwarden/gw/box/state"
PUMP = """name = "box"
sample_rate = 12000
rpm = 2950
window = 0.5
[[channel]]
name = "a1"
unit = "m/s^2"
[[bearing]]
name = "de"
elements = 9
element_diameter = 7.94
pitch_diameter = 39.04
"""
OUTER_RACE = Schedule(faults=(Fault("outer_race", severity=0.6),))


def after_windows(remote, count):
    wait_for(lambda: remote.state("gw", "box").judged_windows >= count)
    return remote.state("gw", "box")


def calling(state):
    return [alarm.event for alarm in state.alarms if alarm.event.severity != "info"]


@pytest.mark.slow
@pytest.mark.parametrize("duty", ["faster", "louder"])
def test_a_new_duty_is_accepted_forgets_nothing_and_is_undone(gateway, broker, heard, cli, duty):
    faster = Schedule(points=(Point(0, speed=1.2),))
    alarm, yes = ("unseen_regime", []) if duty == "faster" else ("vibration", ["--yes"])

    def run(new):
        box.broken, box.gain = (new, 1) if duty == "faster" else (False, 2.5 if new else 1)

    def alarms(state):
        return [one.event.alarm for one in state.alarms if one.event.level > (duty != "faster")]

    with (
        gateway.gearbox(speed=30, faults=faster) as box,
        gateway.online(heard),
        gateway.remote(broker) as remote,
    ):
        heard.wait(STATE, state="running")
        assert "nothing to accept" in cli("accept", "gw", "box", status=2)
        run(new=True)
        wait_for(lambda: alarm in alarms(remote.state("gw", "box")))
        assert "Accepted as normal" in cli("accept", "gw", "box", "--note", "new duty", *yes)
        clear = heard.wait(EVENTS, alarm=alarm, event="clear")["evidence"]
        assert (clear["ending"], clear["by"]) == ("accepted", "ana")
        assert heard.wait(EVENTS, alarm="accept")["evidence"]["note"] == "new duty"
        for new in (True, False):
            run(new)
            state = after_windows(remote, remote.state("gw", "box").judged_windows + 80)
            assert state.state == "running" and not alarms(state)
        run(new=True)
        assert bundle_version(bundle()) in cli("rollback", "gw")
        wait_for(lambda: alarm in alarms(remote.state("gw", "box")))


@pytest.mark.slow
def test_telemetry_is_accepted_too_and_its_safety_limit_stays(gateway, broker, heard, cli):
    noise, level = np.random.default_rng(0), [60]
    machine, healthy = parse_machine(TELEMETRY, "box"), gateway.folder / "healthy.csv"
    blocks = [TimedBlock(noise.normal(60, 0.5, (1, 1)), 1.8e9 + n, False) for n in range(1000)]
    save_blocks(healthy, machine, None, blocks)
    gateway.machine_file.write_text(TELEMETRY)
    (gateway.folder / "box.gwm").write_bytes(run_job(TrainingJob(machine, [str(healthy)])).bundle)
    gateway.configure(source='type = "serial-text"')
    rows = (noise.normal(level[0], 0.5, (10, 1)) for _ in iter(int, 1))
    with (
        PtyPlayer(rows, ["t"], [""], 200, link=gateway.port),
        gateway.online(heard),
        gateway.remote(broker) as remote,
    ):
        heard.wait(STATE, state="running")
        level[0] = 80
        heard.wait(EVENTS, alarm="telemetry", severity="warning")
        assert "Accepted as normal" in cli("accept", "gw", "box", "--yes")
        assert not calling(after_windows(remote, 400))
        level[0] = 95
        assert "safety limit" in heard.wait(EVENTS, severity="danger")["message"]


@pytest.mark.slow
def test_accept_gathers_what_the_days_writes_did_not_allow(gateway, heard, cli, monkeypatch):
    monkeypatch.setattr(unusual_running, "DAILY_BYTES", 0)
    with gateway.gearbox(speed=30) as box, gateway.online(heard):
        box.gain = 2.5
        heard.wait(EVENTS, alarm="vibration", severity="warning")
        assert not list(gateway.state.glob("machines/box/unusual/*"))
        assert "Accepted as normal" in cli("accept", "gw", "box", "--yes")


def test_a_named_defect_needs_a_second_word(gateway, broker, heard, cli):
    with gateway.gearbox(speed=30) as box, gateway.online(heard), gateway.remote(broker) as remote:
        box.broken = True
        heard.wait(EVENTS, lambda event: event["evidence"].get("fault"), severity="danger")
        said = cli("accept", "gw", "box", status=2)
        assert "names a defect" in said and "--yes" in said
        order = remote.order("gw", "box", Accept("vibration", Seen("warning"), confirmed=True))
        assert (order.fate, order.needs_confirmation) == ("refused", False)
        assert remote.state("gw", "box").model == bundle_version(bundle())


def test_a_defect_needs_a_second_word_after_its_alarm_has_ended_too(gateway, broker, heard, cli):
    def refused():
        said = cli("accept", "gw", "box", status=2)
        return "names a defect" in said and "has ended" in said

    with gateway.gearbox(speed=30) as box:
        with gateway.online(heard), gateway.remote(broker) as remote:
            box.broken = True
            heard.wait(EVENTS, lambda event: event["evidence"].get("fault"), severity="danger")
            # The danger starts the gathering afresh, so what the warning left does not count.
            after_windows(remote, remote.state("gw", "box").judged_windows + 30)
            wait_for(lambda: list(gateway.state.glob("machines/box/unusual/*.wav")))
            box.broken = False
            heard.wait(EVENTS, alarm="vibration", event="clear")
            assert refused()
        with gateway.online(heard):
            assert refused()


def test_a_rising_trend_needs_a_second_word(gateway, broker, heard, cli):
    with gateway.gearbox(speed=30) as box, gateway.online(heard), gateway.remote(broker) as remote:
        box.gain = 20
        heard.wait(EVENTS, lambda event: event["level"] > 1, alarm="vibration")
        start = after_windows(remote, 60).judged_windows
        box.gain = 40
        after_windows(remote, start + 60)
        assert "getting worse" in cli("accept", "gw", "box", status=2)


def test_a_safety_limit_cannot_be_accepted(gateway, heard, cli):
    gateway.machine_file.write_text(MACHINE.replace('"m/s^2"', '"m/s^2"\nhigh = 0.01'))
    with gateway.gearbox(speed=30), gateway.online(heard):
        heard.wait(EVENTS, kind="machine", severity="danger")
        assert "accepting never changes" in cli("accept", "gw", "box", "--yes", status=2)


@pytest.mark.slow
def test_one_sensor_is_relearned_while_the_other_watches(broker, heard, gateway, cli):
    two = machine_text(channels=2)
    gateway.machine_file.write_text(two)
    (gateway.folder / "box.gwm").write_bytes(bundle(two))
    with gateway.gearbox(speed=30) as box, gateway.online(heard), gateway.remote(broker) as remote:
        box.gain = [1, 8]
        heard.wait(EVENTS, lambda event: event["level"] > 1, event="raise")
        assert "(a1, a2)" in cli("rebaseline", "gw", "box", "--channel", "a3", status=2)
        cli("rebaseline", "gw", "box", "--channel", "a2", "--hours", 100)
        assert not calling(after_windows(remote, 40))
        box.gain = [8, 8]
        (alarm,) = wait_for(lambda: calling(remote.state("gw", "box")))
        assert alarm.evidence["channel"] == "a1"
        assert "alarm is on" in remote.state("gw", "box").learning.paused
        box.gain = [1, 8]
        wait_for(lambda: not calling(remote.state("gw", "box")))
        cli("rebaseline", "gw", "box", "--channel", "a2", "--hours", 0.015, "--yes")
        heard.wait(STATE, lambda s: s["model"] != bundle_version(bundle(two)), learning=None)
        state = after_windows(remote, 40)
        assert not calling(state) and state.health > 50


@pytest.mark.slow
def test_a_pump_with_an_outer_race_defect_is_not_commissioned_as_healthy(tmp_path, broker, heard):
    hours = 0.01
    settings = {"machine": PUMP, "model": False, "monitor": f"baseline_hours = {hours}"}
    gateway = Gateway(tmp_path / "gw", broker.url, **settings)
    with gateway.gearbox(speed=20, faults=OUTER_RACE) as pump:
        pump.broken = True
        with gateway.online(heard), gateway.remote(broker) as remote:
            alarm = heard.wait(EVENTS, alarm="vibration", severity="warning")
            assert alarm["evidence"]["fault"] == "outer_race"
            wait_for(lambda: remote.state("gw", "box").samples > 1.5 * hours * 3600 * 12_000)
            state = remote.state("gw", "box")
            assert (state.model, state.verdict.standing) == (None, "warning")
            assert "accept it" in state.learning.paused
            assert remote.order("gw", "box", Accept()).needs_confirmation
            assert "healthy" not in [s["verdict"]["standing"] for s in heard.messages(STATE)]
            remote.command("gw", "box", Accept(confirmed=True))
            clear = heard.wait(EVENTS, alarm="vibration", event="clear")["evidence"]
            assert (clear["ending"], clear["by"]) == ("accepted", "ana")
            assert not calling(after_windows(remote, 60))


def test_training_names_a_defect_that_it_would_take_for_normal(tmp_path):
    machine = parse_machine(PUMP, "pump")
    for name, schedule in (("sound", Schedule()), ("faulty", OUTER_RACE)):
        block = TimedBlock(Simulator(machine, schedule, seed=1).read(30), 0, False)
        save_blocks(path := tmp_path / f"{name}.wav", machine, machine.sample_rate, [block])
        result = run_job(TrainingJob(machine, [str(path)]))
        assert ("outer race" in " ".join(result.defects)) == (name == "faulty")
    assert "missing.wav" in run_job(TrainingJob(machine, [str(tmp_path / "missing.wav")])).reason


def test_a_baseline_that_shows_a_defect_waits_for_a_person(tmp_path, broker, heard, monkeypatch):
    monkeypatch.setattr(Trainer, "_train", lambda *_: Trained(bundle(), ("A cracked tooth.",)))
    gateway = Gateway(tmp_path / "gw", broker.url, model=False, monitor="baseline_hours = 0.002")
    with gateway.gearbox(speed=30):
        with gateway.online(heard):
            assert "A cracked tooth." in heard.wait(EVENTS, alarm="agent.baseline")["message"]
        with gateway.online(heard), gateway.remote(broker) as remote:
            state = after_windows(remote, 20)
            assert (state.model, state.verdict.standing) == (None, "not_judged")
            assert remote.order("gw", "box", Accept()).needs_confirmation
            remote.command("gw", "box", Accept(confirmed=True))
            heard.wait(STATE, model=bundle_version(bundle()))
