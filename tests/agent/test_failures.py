"""Whatever breaks on the gateway is reported, and monitoring goes on."""

import os
import resource
import signal
import threading
import time
from unittest.mock import Mock

import pytest

from gearwarden.agent import service
from gearwarden.agent.delivery.database import Database
from gearwarden.agent.host import clock
from gearwarden.agent.monitoring import acquisition
from gearwarden.agent.protocol.commands import Shelve
from gearwarden.firmware_bridge.drivers.serial_stream import FrameSource
from gearwarden.firmware_bridge.supervisor import Notice
from gearwarden.models.bundle.file import bundle_version
from gearwarden.models.errors import InputError
from gearwarden.models.pipeline import Pipeline
from support.broker import wait_for
from support.gateway import MACHINE, TELEMETRY, bundle

EVENTS, NOTICES = "gearwarden/gw/box/event", "gearwarden/gw/_gateway/event"
STATE = "gearwarden/gw/box/state"


def test_with_no_room_on_the_disk_alarms_go_out_and_are_stored_later(gateway, heard):
    unlimited = resource.RLIM_INFINITY
    with gateway.gearbox() as gearbox, gateway:
        heard.wait(STATE, connected=True)
        resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (0, unlimited))
        gearbox.broken = True
        alarm = heard.wait(EVENTS, alarm="vibration")
        heard.wait(NOTICES, alarm="agent.database", event="raise")
        heard.wait(NOTICES, alarm="agent.disk", event="raise")
        assert not gateway.stored(alarm="vibration")
        resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        assert gateway.wait_stored(id=alarm["id"]) == alarm


def test_a_database_of_rubbish_is_set_aside(gateway, heard):
    gateway.state.mkdir()
    (gateway.state / "agent.db").write_bytes(b"rubbish" * 1000)
    (gateway.state / "ledger.json").write_bytes(bytes(100))
    with gateway.gearbox() as gearbox, gateway.in_process():
        heard.wait(NOTICES, alarm="agent.database_damaged")
        heard.wait(NOTICES, alarm="agent.ledger_damaged")
        gearbox.broken = True
        heard.wait(EVENTS, alarm="vibration")
    assert gateway.stored(alarm="vibration")
    assert (gateway.state / "agent.db.damaged").read_bytes().startswith(b"rubbish")


@pytest.mark.parametrize("while_open", [False, True])
def test_letters_on_either_side_of_a_damaged_page_are_rescued(tmp_path, while_open):
    path, database = tmp_path / "db", Database(tmp_path / "db")
    database.remember("alarms", "kept")
    for sequence in range(1000):
        database.add_letter(sequence, "event", "topic", "", f"{sequence:1000}")
    database.close()
    if while_open:
        database = Database(path)
    with path.open("r+b") as file:
        file.seek(4096 * 100)
        file.write(b"\xff" * 4096)
    if not while_open:
        database = Database(path)
    payloads = [database.payload(sequence) for sequence in range(1000)]
    database.flush()
    assert database.damage and not database.failure and database.recall("alarms") == "kept"
    assert all(payload in (None, f"{n:1000}") for n, payload in enumerate(payloads))
    database.close()
    assert 990 <= len(Database(path).letters()) < 1000


def test_the_stored_copy_stands_in_for_a_damaged_model_file(gateway, heard):
    with gateway.in_process():
        heard.wait(STATE)
    (gateway.folder / "box.gwm").write_bytes(b"")
    with gateway.gearbox() as gearbox, gateway.in_process():
        assert bundle_version(bundle()) in heard.wait(EVENTS, alarm="agent.model")["message"]
        gearbox.broken = True
        heard.wait(EVENTS, alarm="vibration")


def test_a_model_that_was_never_there_stops_the_start_and_one_that_vanishes_does_not(gateway):
    model = gateway.folder / "box.gwm"
    model.unlink()
    with pytest.raises(InputError, match=r"box\.gwm: no such file, named as the model of 'box'"):
        gateway.build()
    model.write_bytes(bundle())
    gateway.build().abandon()
    model.unlink()
    agent = gateway.build()
    agent.abandon()
    assert agent.monitors["box"].store.version == bundle_version(bundle())


def test_a_sensor_alarm_that_keeps_returning_costs_no_other_alarm_its_waveform(gateway, heard):
    with gateway.gearbox(), gateway.in_process() as agent:
        heard.wait(STATE, state="running")
        monitor = agent.monitors["box"]
        for alarm, severity in [("gaps", "warning"), ("gaps", None)] * 10 + [("rate", "info")]:
            monitor._acquisition.put(Notice(alarm, severity))
            fed = monitor.ask(lambda: monitor.readings._samples).result()
            wait_for(lambda fed=fed: monitor.readings._samples > fed, "a later moment")
    kept = [event["evidence"].get("capture") for event in gateway.stored(event="raise")]
    assert list(map(bool, kept)) == [True] * 4 + [False] * 6 + [True]
    assert {path.name for path in monitor.readings.captures.files()} == set(filter(None, kept))


def test_a_damaged_stored_copy_is_named_with_its_original_and_later_repaired(gateway):
    gateway.build().abandon()
    (copy,) = gateway.state.rglob("*.gwm")
    original = gateway.folder / "box.gwm"
    for path in (copy, original):
        path.write_bytes(b"")
    agent = gateway.build()
    agent.abandon()
    trouble = agent.monitors["box"].store.trouble
    assert str(original) in trouble
    assert str(copy) in trouble
    original.write_bytes(bundle())
    gateway.build().abandon()
    assert copy.read_bytes() == bundle()


def test_a_model_taken_out_of_the_agent_file_withdraws_its_alarms(gateway, heard):
    with gateway.gearbox(speed=30) as gearbox:
        gearbox.broken = True
        with gateway.in_process():
            heard.wait(EVENTS, alarm="vibration")
        gateway.configure(model=False)
        with gateway.in_process():
            assert "withdrawn" in heard.wait(EVENTS, alarm="vibration", event="clear")["message"]
            heard.wait(STATE, lambda s: s["learning"] and "taken away" in s["learning"]["paused"])


def test_an_alarm_is_not_cleared_just_because_its_model_is_gone(gateway, heard):
    gateway.configure(tables="[report]\ntrend_seconds = 20")
    with gateway.gearbox(speed=30) as gearbox:
        gearbox.broken = True
        with gateway.in_process():
            heard.wait(EVENTS, alarm="vibration")
        for path in gateway.folder.rglob("*.gwm"):
            path.write_bytes(b"")
        with gateway.in_process():
            heard.wait("gearwarden/gw/box/trend", lambda trend: trend["windows"] >= 40, model=None)
    assert not gateway.stored(alarm="vibration", event="clear")


@pytest.mark.parametrize(
    ("part", "method", "alarm"),
    [(Pipeline, "feed", "agent.crash"), (FrameSource, "read", "source.driver")],
)
def test_a_crash_in_a_monitor_is_reported_and_it_carries_on(
    gateway, heard, monkeypatch, part, method, alarm
):
    monkeypatch.setattr(acquisition, "RESTART_SECONDS", 0.05)
    with gateway.gearbox(speed=20) as gearbox, gateway.in_process():
        heard.wait(STATE, connected=True)
        with monkeypatch.context() as flaw:
            flaw.setattr(part, method, lambda *_: 1 / 0)
            assert "ZeroDivisionError" in heard.wait(EVENTS, alarm=alarm)["message"]
        gearbox.broken = True
        heard.wait(EVENTS, alarm="vibration")
        heard.wait(EVENTS, alarm=alarm, event="clear")


def test_stuck_scoring_costs_counted_samples_and_the_watchdog(gateway, heard, monkeypatch):
    told = []
    monkeypatch.setattr(acquisition, "MOST_WAITING_BYTES", 30_000)
    monkeypatch.setattr(service.systemd, "watchdog_seconds", lambda: 0.02)
    monkeypatch.setattr(service.systemd, "notify", lambda *words: told.append(words))
    release = threading.Event()
    with gateway.gearbox(speed=20), gateway.in_process() as agent:
        heard.wait(STATE, connected=True)
        wait_for(lambda: ("WATCHDOG=1",) in told)
        monitor = agent.monitors["box"]
        monitor.ask(release.wait)
        reader = monitor._acquisition
        wait_for(lambda: reader.dropped_samples > 30_000, "the sensor to be read regardless")
        with monkeypatch.context() as impatient:
            impatient.setattr(service, "STUCK_SECONDS", 0)
            heard.wait(NOTICES, alarm="agent.stuck")
            state = heard.wait(STATE, lambda state: "stuck" in state["verdict"]["reason"])
            assert state["verdict"]["standing"] == "not_judged"
            told.clear()
            checks = Mock(wraps=agent._check_progress)
            impatient.setattr(agent, "_check_progress", checks)
            wait_for(lambda: checks.call_count > 3)
            assert not told
        release.set()
        heard.wait(EVENTS, alarm="agent.overload")
    assert heard.wait(STATE, lambda state: state["lost_samples"] > 30_000)["gaps"] > 0


def test_a_fatal_signal_is_reported_at_the_next_start(gateway, heard):
    with gateway:
        gateway.process.send_signal(signal.SIGSEGV)
        gateway.process.wait()
    with gateway:
        assert "Segmentation fault" in heard.wait(NOTICES, alarm="agent.restarted")["message"]


def test_a_damaged_kernel_cache_is_reported_and_compiled_again(gateway, heard, tmp_path):
    # A cache of its own, in which a gateway for telemetry has little to compile.
    gateway.machine_file.write_text(TELEMETRY)
    gateway.configure(model=False, source='type = "serial-text"')
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    gateway.start(env=environment).stop()
    entry = min((tmp_path / "cache").rglob("*.nbc"), key=lambda path: path.stat().st_size)
    with entry.open("r+b") as file:
        file.seek(entry.stat().st_size // 4)
        file.write(bytes(4096))
    try:
        gateway.start(env=environment)
        heard.wait(NOTICES, alarm="agent.cache_damaged")
        assert gateway.memory().rss < 180e6
    finally:
        gateway.kill()


def test_a_clock_that_jumps_disturbs_neither_order_nor_shelving(
    gateway, broker, heard, monkeypatch
):
    real = time.time
    monkeypatch.setattr(clock, "clock_synced", lambda: False)
    monkeypatch.setattr(time, "time", lambda: real() - 20 * 365 * 86_400)
    with gateway.gearbox(speed=20) as gearbox, gateway.online(heard):
        gearbox.broken = True
        # Shelved any earlier, it might still get worse, and so end its shelving.
        raised = heard.wait(EVENTS, alarm="vibration", severity="danger")
        with gateway.remote(broker) as remote:
            remote.command("gw", "box", Shelve("vibration", 600))
        heard.wait(EVENTS, event="shelve")
        monkeypatch.setattr(clock, "clock_synced", lambda: True)
        monkeypatch.setattr(time, "time", real)
        gearbox.broken = False
        cleared = heard.wait(EVENTS, alarm="vibration", event="clear")
    assert (raised["clock_synced"], cleared["clock_synced"]) == (False, True)
    assert int(cleared["time"][:4]) - int(raised["time"][:4]) >= 19
    assert cleared["sequence"] > raised["sequence"] and cleared["evidence"]["shelved"]
    assert not gateway.stored(event="unshelve")


def test_a_limit_beyond_the_sensors_real_rate_is_reported_and_the_others_act(gateway, heard):
    limits = '[[limit]]\nunit = "m/s^2"\nwarning = 1\nband = [10, 9000]\n'
    limits += '[[limit]]\nunit = "m/s^2"\nwarning = 0.001\n'
    gateway.configure(model=False)
    with gateway.gearbox(speed=20):
        gateway.machine_file.write_text(MACHINE.replace("sample_rate = 4000\n", "") + limits)
        with gateway.in_process():
            assert "half the sample rate" in heard.wait(EVENTS, alarm="agent.limit")["message"]
            assert "limit of 0.001" in heard.wait(EVENTS, kind="machine")["message"]
