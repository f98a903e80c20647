"""A state folder that the first release left, with the broker away, opens whole.

Its gateway watched a simulated gearbox with a pushed model. The danger was acknowledged and
shelved for two hours.
"""

import json
import shutil
from pathlib import Path

from gearwarden.agent.protocol.commands import ListFiles, Rollback
from gearwarden.models.machine.description import load_machine
from gearwarden.tools.recordings.stream import open_recording
from gearwarden.tools.remote.transfers import pull_file
from support.broker import Subscriber, broker, wait_for  # noqa: F401
from support.gateway import Gateway

SAVED = Path(__file__).with_name("state")
PUSHED, NAMED = "98977c9acc88", "d6e832ab8705"


def test_the_alarm_the_outbox_the_files_and_both_models_are_there(tmp_path, broker):  # noqa: F811
    machine, model = (SAVED / "box.toml").read_text(), (SAVED / "box.gwm").read_bytes()
    gateway = Gateway(tmp_path / "gw", broker.url, machine=machine, model=model)
    shutil.copytree(SAVED / "state", gateway.state)
    history, unsent = gateway.stored(), gateway.rows("outbox")
    assert history and unsent
    with Subscriber(broker.settings()) as heard, gateway.gearbox(speed=30) as gearbox:
        gearbox.broken = True
        with gateway.online(heard), gateway.remote(broker) as remote:
            wait_for(lambda: all(m in heard.messages("gearwarden/gw/box/+") for m in unsent))
            wait_for(lambda: remote.state("gw", "box").judged_windows > 40)
            state = remote.state("gw", "box")
            assert (state.model, state.previous_model) == (PUSHED, NAMED)
            assert remote.status("gw").identity == "0f53a77d7932fa04"
            assert state.store == history[0]["store"] and state.sequence > history[-1]["sequence"]
            (alarm,) = (alarm for alarm in state.alarms if alarm.event.alarm == "vibration")
            assert (alarm.since, alarm.acknowledged_by) == (history[1]["time"], "ana")
            assert 6000 < state.shelved[0].seconds < 7200

            capture = pull_file(remote, "gw", "box", "captures", alarm_capture(history), tmp_path)
            assert next(open_recording(capture, load_machine(gateway.machine_file)).blocks())
            day = remote.query("gw", "box", ListFiles("trends")).files[0].name
            lines = pull_file(remote, "gw", "box", "trends", day, tmp_path).read_text().splitlines()
            assert json.loads(lines[0])["store"] == state.store

            gearbox.broken = False
            clear = heard.wait("gearwarden/gw/box/event", alarm="vibration", event="clear")
            assert clear["evidence"]["ending"] == "measured" and clear["evidence"]["shelved"]
            assert NAMED in remote.command("gw", "box", Rollback()).message
    assert gateway.stored()[: len(history)] == history
    assert len(gateway.stored(alarm="vibration", event="raise", severity="danger")) == 1
    assert not gateway.stored(machine="_gateway")


def alarm_capture(history):
    return next(event["evidence"]["capture"] for event in history if event["event"] == "raise")
