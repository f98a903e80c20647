"""Orders over poor links, and through brokers with tight limits."""

import re

import msgspec
import pytest

from gearwarden.agent.delivery.active_alarms import system_event
from gearwarden.agent.delivery.dispatcher import UNNUMBERED
from gearwarden.agent.protocol.commands import Capture, Rebaseline
from gearwarden.agent.protocol.messages import ActiveAlarm, State
from gearwarden.agent.protocol.sizes import encode_retained
from gearwarden.models.events import Condition
from gearwarden.tools.remote import client
from gearwarden.tools.remote.client import FateUnknown, Remote, require_done
from gearwarden.tools.remote.keys import load_private_key
from gearwarden.tools.remote.transfers import pull_file
from support.broker import Broker, Subscriber, wait_for
from support.gateway import MACHINE, Gateway, bundle, machine_text, push
from support.link import PoorLink
from support.shipped_broker import by_certificate, by_password

STATE = "gearwarden/gw/box/state"


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(client, "REPEAT_SECONDS", 1.0)
    monkeypatch.setattr("gearwarden.agent.delivery.uplink.LAST_RETRY_SECONDS", 0.2)


@pytest.mark.parametrize("held", ["the command", "the reply"])
def test_an_unanswered_order_is_not_called_failed_and_never_runs_late(
    tmp_path, broker, heard, monkeypatch, held
):
    with PoorLink(broker) as link:
        gateway = Gateway(tmp_path / "gw", link.url)
        with gateway.online(heard) as agent, gateway.remote(broker) as remote:
            sign = remote._sign_with_deadline

            def sign_and_stall(draft, end):
                signed = sign(draft, end)
                (link.down if held == "the command" else link.up).clear()
                return signed

            monkeypatch.setattr(remote, "_sign_with_deadline", sign_and_stall)
            order = remote.order("gw", "box", Rebaseline(), timeout=3)
            with pytest.raises(FateUnknown, match="not known whether"):
                require_done("gw", order)
            link.resume()
            wait_for(lambda: agent.reporter.orders["box"].find(order.id))
            wait_for(lambda: remote.inquire("gw", "box", order).settled)
            fate, learning = (
                remote.inquire("gw", "box", order).fate,
                remote.state("gw", "box").learning,
            )
            assert (fate, bool(learning)) == (
                ("lapsed", False) if held == "the command" else ("done", True)
            )
        with gateway.remote(broker) as remote:  # to a gateway that is away, none is sent
            assert remote.order("gw", "box", Rebaseline()).fate == "lapsed"


def test_over_tls_the_shipped_rules_and_a_poor_link_each_order_is_done_once(shipped, tmp_path):
    names = {"ca_file": "ca.crt", "cert_file": "gw.crt", "key_file": "gw.key"}
    keys = "\n".join(f'{key} = "../broker/{name}"' for key, name in names.items())
    with PoorLink(shipped, delay=0.03) as link:
        gateway = Gateway(tmp_path / "gw", link.url.replace("mqtt:", "mqtts:"), mqtt=keys)
        remote = Remote(by_certificate(shipped, "@operator"), load_private_key(gateway.key_file))
        with (
            Subscriber(by_password(shipped, "@viewer")) as viewer,
            gateway.gearbox(speed=20),
            gateway.online(viewer),
            remote,
        ):
            viewer.wait(STATE, connected=True)
            link.breaks = 0.03
            orders = [remote.order("gw", "box", Capture()) for _ in range(10)]
            pushed = push(remote, "gw", "box", bundle(MACHINE, seed=2))
            link.breaks = 0
            viewer.wait("gearwarden/gw/box/event", alarm="push")
    done = [order.id for order in orders if order.fate == "done"]
    assert done and {order.fate for order in orders} <= {"done", "lapsed"}
    assert [e["evidence"]["order"] for e in gateway.stored(event="order")] == [*done, pushed.id]
    assert not gateway.stored(alarm="agent.duplicate_name")


def test_everything_keeps_within_128_kb_and_what_is_retained_within_64(tmp_path):
    machine = machine_text(rate=12_000, channels=4)
    limits = "allow_anonymous true\nmax_packet_size 128000\nallow_zero_length_clientid false"
    with (
        Broker(tmp_path / "broker", f"{limits}\nlog_type all") as broker,
        Subscriber(broker.settings(), "#", name="test") as heard,
    ):
        gateway = Gateway(tmp_path / "gw", broker.url, machine=machine)
        with gateway.gearbox(), gateway.online(heard), gateway.remote(broker) as remote:
            heard.wait(STATE, state="running")
            (file,) = remote.command("gw", "box", Capture()).files
            path = pull_file(remote, "gw", "box", "captures", file.name, tmp_path)
            assert path.stat().st_size == file.size > 3 * 128_000
            assert push(remote, "gw", "box", bundle(machine, seed=2)).fate == "done"
        log = broker.log()
    retained = re.findall(r"Received PUBLISH from \S+ \(d\d, q\d, r1, .*\((\d+) bytes", log)
    assert 50_000 < max(map(int, retained)) < 63_000
    assert log.count("as gearwarden-gw ") == 1 and "/offer/+" not in log
    assert not gateway.stored(alarm="agent.broker_refuses")


def test_a_state_with_very_many_alarms_loses_detail_and_no_alarm():
    found = Condition("danger", "é" * 900, {"fault": "cage", "rises": list(range(300))})
    events = (system_event("box", "raise", f"sensor.{n}", found) for n in range(130))
    alarms = [ActiveAlarm(event=event, since=None) for event in events]
    state = State(**UNNUMBERED, machine="box", state="running", connected=True, alarms=alarms)
    payload = encode_retained(state)
    assert len(payload) < 63_000
    assert len(msgspec.json.decode(payload, type=State).alarms) == 130
