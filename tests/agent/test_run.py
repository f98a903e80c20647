"""`gearwarden run`, from a serial port to a subscriber."""

import json
import os
import socket
import subprocess
import time
from itertools import chain, repeat
from pathlib import Path

import msgspec
import numpy as np

from gearwarden.agent.protocol.messages import MESSAGES, parse_topic
from gearwarden.models.machine.description import load_machine
from gearwarden.tools.recordings.stream import open_recording
from gearwarden.tools.simulator.player import PtyPlayer
from support import gearwarden, program, shared
from support.broker import DEADLINE, Subscriber, wait_for
from support.gateway import MACHINE, TELEMETRY, Gateway, Gearbox, bundle, machine_text

EVENTS, STATE, STATUS = "gearwarden/gw/box/event", "gearwarden/gw/box/state", "gearwarden/gw/status"


def test_a_real_broken_tooth_reaches_mosquitto_sub(tmp_path, broker, heard):
    data, machine = shared("data/gearbox"), shared("data/machines/gearbox.toml")
    healthy = [path for path in data.glob("h*.csv") if path.name != "h30hz30.csv"]
    gearwarden("train", machine, *sorted(healthy), "-o", tmp_path / "model.gwm")
    gateway = Gateway(
        tmp_path / "gateway",
        broker.url,
        machine=machine.read_text(),
        model=(tmp_path / "model.gwm").read_bytes(),
        tables="[report]\ntrend_seconds = 1",
        source=f'type = "serial-text"\nsilence = {DEADLINE}',
    )
    unseen, broken = (
        np.loadtxt(data / name, delimiter=",", skiprows=1)
        for name in ("h30hz30.csv", "b30hz30.csv")
    )
    quiet, states = [], "gearwarden/gw/gearbox/state"

    def play():
        wait_for(output.read_text, "mosquitto_sub to hear the status")
        while not heard.messages(states, connected=True):  # opening a port empties it
            yield unseen[:1]
            time.sleep(0.05)
        yield unseen
        heard.wait(states, lambda state: state["samples"] >= 8 * 12_800)
        quiet.extend(event["severity"] == "info" for event in gateway.stored())
        yield broken

    command = [program("mosquitto_sub"), "-h", "127.0.0.1", "-p", str(broker.port), "-q", "1"]
    output = tmp_path / "subscriber"
    with output.open("w") as out:
        topics = ["-t", "gearwarden/+/+/event", "-t", STATUS]
        subscriber = subprocess.Popen([*command, *topics], stdout=out)

    def call_outs():
        events = map(json.loads, output.read_text().split("\n")[:-1])
        return [event for event in events if event.get("severity") in ("warning", "danger")]

    try:
        with gateway, PtyPlayer(play(), "1234", "    ", 12_800, link=gateway.port):
            alarm = wait_for(call_outs, "the alarm")[0]
            resident = gateway.memory().rss
            loaded = Path(f"/proc/{gateway.process.pid}/maps").read_text()
    finally:
        subscriber.kill()  # it can hang on SIGTERM while it handles a message
        subscriber.wait()
    assert all(quiet)
    assert (alarm["event"], alarm["kind"], alarm["machine"]) == ("raise", "machine", "gearbox")
    assert alarm["seconds"] > len(unseen) / 12_800
    assert resident < 200e6
    assert not [name for name in ("sklearn", "pandas", "pyarrow", "jaxlib") if name in loaded]


def test_an_alarm_is_told_with_its_state_spectra_and_waveform(gateway, heard):
    gateway.configure(tables="[report]\ntrend_seconds = 5")
    with gateway.gearbox(speed=20) as gearbox, gateway.online(heard):
        trend = heard.wait("gearwarden/gw/box/trend")
        gearbox.broken = True
        alarm = heard.wait(EVENTS, alarm="vibration", event="raise")
        heard.wait(STATE, lambda s: "vibration" in [a["event"]["alarm"] for a in s["alarms"]])
        name = alarm["evidence"]["capture"]
        heard.wait("gearwarden/gw/box/spectra", cause="alarm", capture=name)
        capture = gateway.state / "machines/box/captures" / name
        wait_for(capture.exists, "the capture")
        gearbox.broken = False
        assert heard.wait(EVENTS, alarm="vibration", event="clear")["sequence"] > alarm["sequence"]
    assert not heard.wait(STATUS)["online"]

    assert (trend["state"], trend["abnormal_share"], trend["windows"]) == ("running", 0, 10)
    description = heard.wait("gearwarden/gw/box/description")
    assert trend["scores"].keys() <= description["limits"].keys() and trend["values"]["a1.rms"] > 0
    recording = open_recording(capture, load_machine(gateway.machine_file))
    assert sum(len(chunk.samples) for chunk in recording.blocks()) >= 3 * 4000
    for topic, payload, _ in heard.received:
        assert msgspec.json.decode(payload, type=MESSAGES[parse_topic(topic).kind]).device == "gw"


def test_alarm_state_outlives_a_kill_with_no_second_raise_and_no_lost_clear(gateway, heard):
    with gateway.gearbox(speed=20) as gearbox:
        gearbox.broken = True
        with gateway:
            gateway.wait_stored(alarm="vibration")
            heard.wait(STATE, lambda state: state["samples"] > 20 * 4000 or state["alarms"])
            gateway.kill()
        heard.wait(STATUS, online=False, reason="lost")
        before = gateway.stored(alarm="vibration")
        gateway.configure(tables="[report]\ntrend_seconds = 15")
        with gateway:
            heard.wait("gearwarden/gw/box/trend", windows=30, abnormal_share=1)
            gearbox.broken = False
            heard.wait(EVENTS, alarm="vibration", event="clear")
            gateway.stop()
    raised = [e["level"] for e in gateway.stored(alarm="vibration", event="raise")]
    assert raised == sorted(set(raised))
    assert gateway.stored(alarm="vibration")[: len(before)] == before


def test_without_a_broker_events_are_stored_and_printed(tmp_path):
    gateway = Gateway(tmp_path, source='type = "serial-text"\nsilence = 0.5')
    with gateway:
        silence = gateway.wait_stored(alarm="source.silence", event="raise", kind="sensor")
        with gateway.gearbox(wire="text", speed=1):
            gateway.wait_stored(alarm="source.silence", event="clear")
        gateway.stop()
    assert json.loads((tmp_path / "out").read_text().splitlines()[0]) == silence
    assert not gateway.rows("outbox")


def test_machines_are_judged_apart_and_odd_names_stay_in_their_topic(gateway, heard):
    other = gateway.folder / "other.toml"
    other.write_text(machine_text("../Pump #2/+"))
    with gateway.file.open("a") as file:
        file.write('[[monitor]]\nmachine = "other.toml"\nmodel = "box.gwm"\n')
        file.write('[monitor.source]\ntype = "serial-binary"\nport = "port2"\n')
    with gateway.gearbox(), Gearbox(other, gateway.folder / "port2") as pump, gateway.in_process():
        pump.broken = True
        alarm = heard.wait("gearwarden/gw/..%2FPump %232%2F%2B/event", alarm="vibration")
        heard.wait(STATE, state="running")
    assert alarm["machine"] == "../Pump #2/+"
    assert not gateway.stored(machine="box", kind="machine")
    assert len(list(gateway.state.glob("machines/*/models"))) == 2


def test_telemetry_is_checked_against_its_limits_with_no_model(tmp_path, broker, heard):
    gateway = Gateway(
        tmp_path / "gw", broker.url, machine=TELEMETRY, model=False, source='type = "serial-text"'
    )
    rows = chain([np.linspace(60, 61, 20)[:, None]], repeat(np.linspace(95, 96, 60)[:, None]))
    with PtyPlayer(rows, ["t"], [""], 100, link=gateway.port), gateway.in_process():
        alarm = heard.wait(EVENTS, event="raise", kind="machine")
    assert "temperature" in alarm["message"]
    assert (
        "95" in (gateway.state / "machines/box/captures" / alarm["evidence"]["capture"]).read_text()
    )


def test_systemd_hears_of_the_start_the_progress_and_the_stop(gateway, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "n"))
        manager.settimeout(900)
        environment = {
            **os.environ,
            "NOTIFY_SOCKET": str(tmp_path / "n"),
            "WATCHDOG_USEC": "4000000",
        }
        said = []
        gateway.start(wait=False, env=environment)
        try:
            while said.count("WATCHDOG") < 2:
                said.append(manager.recv(1000).decode().partition("=")[0])
            gateway.process.terminate()
            while said[-1] != "STOPPING":
                said.append(manager.recv(1000).decode().partition("=")[0])
            assert gateway.process.wait(DEADLINE) == 0
        finally:
            gateway.kill()
    assert list(dict.fromkeys(said)) == ["EXTEND_TIMEOUT_USEC", "READY", "WATCHDOG", "STOPPING"]


def test_a_second_agent_on_one_state_folder_is_refused(gateway):
    with gateway:
        assert "another agent" in gearwarden("run", gateway.file, status=2).stderr


def test_a_name_cannot_forge_a_line_of_the_log(gateway):
    gateway.machine_file.write_text(machine_text(r"box\nforged\u001b[2J"))
    with gateway:
        wait_for(lambda: "watching box forged [2J" in gateway.log())


def test_mqtt_3_1_1_by_setting(gateway, broker):
    gateway.configure(mqtt='protocol = "3.1.1"')
    with Subscriber(broker.settings()) as heard, gateway.gearbox() as box, gateway.in_process():
        box.broken = True
        heard.wait(EVENTS, alarm="vibration")
    assert "as gearwarden-gw (p2" in broker.log()


def test_a_damaged_model_is_reported_and_sensors_are_still_checked(tmp_path, broker, heard):
    gateway = Gateway(tmp_path / "gw", broker.url, model=bundle(MACHINE)[:-500])
    flat = repeat(np.zeros((4000, 1)))
    player = PtyPlayer(flat, ["a1"], ["m/s^2"], 4000, wire="frames", speed=20, link=gateway.port)
    with player, gateway.in_process():
        assert "box.gwm" in heard.wait(EVENTS, alarm="agent.model", kind="system")["message"]
        heard.wait(EVENTS, alarm="sensor.a1")
