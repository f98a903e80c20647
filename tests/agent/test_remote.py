"""Signed models and commands, through a real broker."""

import csv
import hashlib
import os
import stat
import time
from types import SimpleNamespace

import msgspec
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from gearwarden.agent.lifecycle import commands as gateway_commands
from gearwarden.agent.lifecycle import downloads
from gearwarden.agent.lifecycle.life import Settings, Trial
from gearwarden.agent.protocol import commands, signing
from gearwarden.agent.protocol.commands import (
    Acknowledge,
    Capture,
    Command,
    Offer,
    Ping,
    ReadFile,
    Refusal,
    Shelve,
    Signed,
)
from gearwarden.agent.protocol.signing import Gatekeeper, sign
from gearwarden.models.bundle.file import MAX_BUNDLE_BYTES, bundle_version
from gearwarden.models.pipeline import Pipeline
from gearwarden.tools.cli import main
from gearwarden.tools.remote import pushes, rollout
from gearwarden.tools.remote.client import RemoteError
from gearwarden.tools.remote.keys import load_private_key
from gearwarden.tools.remote.transfers import pull_file
from support.broker import Subscriber, wait_for
from support.gateway import MACHINE, Gateway, bundle, machine_text, push

EVENTS, STATE, STATUS = "gearwarden/gw/box/event", "gearwarden/gw/box/state", "gearwarden/gw/status"
KEY = Ed25519PrivateKey.generate()


@pytest.fixture
def newer():
    return bundle(MACHINE, seed=2)


def order(serial=1, key=KEY, **changes):
    heading = {"id": commands.new_token(), "device": "gw", "machine": "box", "by": "ana"}
    return sign(Command(**heading | changes, serial=serial, boot="b", action=Capture()), key)


def test_only_a_fresh_order_signed_for_this_device_is_admitted():
    gatekeeper = Gatekeeper([KEY.public_key()], "gw", "b")
    genuine = order()
    assert gatekeeper.admit(genuine).action == Capture()
    signed = msgspec.json.decode(order(), type=Signed)
    altered = Signed(body=signed.body.replace(b"box", b"fan"), signature=signed.signature)
    for payload, words in [
        (genuine, "repeats"),
        (signed.body, "not signed"),
        (b"[" * 100_000, "not signed"),
        (b"\xff", "not signed"),
        (msgspec.json.encode(altered), "altered"),
        (order(key=Ed25519PrivateKey.generate()), "does not trust"),
        (order(device="other"), "another device"),
        (b" " * 600_000 + order(), "larger"),
    ]:
        with pytest.raises(Refusal, match=words):
            gatekeeper.admit(payload)
    with pytest.raises(Refusal, match="before the agent last started"):
        Gatekeeper([KEY.public_key()], "gw", "next").admit(order())
    with pytest.raises(Refusal, match="remote changes are off"):
        Gatekeeper([], "gw", "b").admit(order())
    with pytest.raises(Refusal, match="does not understand"):
        gatekeeper.verify(order(), Offer)


def test_a_command_too_old_to_be_remembered_is_still_not_replayed(monkeypatch):
    monkeypatch.setattr(signing, "REMEMBERED_COMMANDS", 3)
    gatekeeper = Gatekeeper([KEY.public_key()], "gw", "b")
    sent = [order(serial) for serial in (2, 1, 3, 5, 4, 6)]
    for payload in sent:
        gatekeeper.admit(payload)
    for payload in sent:
        with pytest.raises(Refusal, match="repeats"):
            gatekeeper.admit(payload)


def test_keygen_keeps_the_key_private_and_overwrites_nothing(tmp_path):
    path = tmp_path / "plant.key"
    assert main(["keygen", str(path)]) == 0
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    public = signing.load_public_key(str(tmp_path / "plant.pub"))
    assert public == load_private_key(path).public_key()
    assert main(["keygen", str(path)]) == 2


def test_a_model_swaps_in_with_no_sample_lost_and_rolls_back(gateway, heard, cli, newer):
    path = gateway.folder / "newer.gwm"
    path.write_bytes(newer)
    first, second = bundle_version(bundle()), bundle_version(newer)
    with gateway.gearbox(), gateway.online(heard):
        heard.wait(STATE, model=first, connected=True)
        assert f"gw: Model {second} is installed" in cli("push", path, "gw")
        heard.wait(STATE, model=second, previous_model=first)
        assert first in cli("rollback", "gw")
        cli("rollback", "gw")
    state = heard.messages(STATE)[-1]
    windows = sum(trend["windows"] for trend in heard.messages("gearwarden/gw/box/trend"))
    assert (state["lost_samples"], state["gaps"]) == (0, 0)
    assert windows == state["samples"] // 2000
    orders = [(e["alarm"], e["evidence"]["by"]) for e in heard.messages(EVENTS, event="order")]
    assert orders == [("push", "ana"), ("rollback", "ana"), ("rollback", "ana")]

    with gateway.in_process() as agent:  # the pushed model outranks the agent file's older one
        assert agent.monitors["box"].store.version == second
    (gateway.folder / "box.gwm").write_bytes(latest := bundle(MACHINE, seed=3))
    with gateway.in_process() as agent:
        assert agent.monitors["box"].store.version == bundle_version(latest)


def test_an_offline_device_gets_its_model_and_resumes_a_broken_download(
    gateway, broker, heard, newer, monkeypatch
):
    monkeypatch.setattr(pushes, "CHUNK_BYTES", len(newer) // 20)
    with gateway.online(heard):
        pass
    with gateway.remote(broker) as remote:
        waiting = push(remote, "gw", "box", newer)
        chunks = [f"gearwarden-control/gw/chunk/{waiting.id}/{n}" for n in range(21)]
        assert waiting.fate == "waiting" and all(map(remote.retained, chunks[:20]))
    broker.restart()

    taken, add = [], downloads.Download.add

    def add_some(download, number, chunk):
        if number >= 0 and len(taken) < limit:
            taken.append(number)
            add(download, number, chunk)

    monkeypatch.setattr(downloads.Download, "add", add_some)
    limit = 8
    with gateway.in_process():
        wait_for(lambda: len(taken) == limit)
    limit = 100
    with gateway.in_process(), gateway.remote(broker) as remote:
        heard.wait(STATE, model=bundle_version(newer))
        wait_for(lambda: not any(map(remote.retained, chunks)), "the chunks to be removed")
    assert sorted(taken) == list(range(len(set(taken))))


def test_unfit_damaged_foreign_replayed_and_oversized_models_are_refused(
    gateway, broker, heard, newer, tmp_path
):
    stranger = Gateway(tmp_path / "stranger").key_file
    offers, verdicts = "gearwarden-control/gw/offer/box", "gearwarden-control/gw/transfer/box"
    with (
        gateway.gearbox(),
        gateway.online(heard) as agent,
        gateway.remote(broker) as remote,
        Subscriber(broker.settings(), verdicts) as spy,
    ):
        heard.wait(STATE, connected=True)
        for model, words in [
            (bundle(machine_text(channels=2)), "channels"),
            (bundle(machine_text(rate=5000)), "5000 Hz"),
            (newer[:-100], "cannot be used"),
        ]:
            with pytest.raises(RemoteError, match=words):
                push(remote, "gw", "box", model)
        with gateway.remote(broker, stranger) as other, pytest.raises(RemoteError, match="trust"):
            push(other, "gw", "box", newer)
        assert agent.monitors["box"].store.version == bundle_version(bundle())

        push(remote, "gw", "box", newer)
        old_offer = remote.retained(offers)
        push(remote, "gw", "box", bundle())
        spy.publish(offers, old_offer)
        spy.wait(verdicts, lambda verdict: "older" in verdict["message"], stage="refused")

        digest, identity = hashlib.sha256(b"abc").hexdigest(), remote.status("gw").identity
        for changes, words in [
            ({"size": MAX_BUNDLE_BYTES + 1}, "larger"),
            ({"identity": "another life"}, "reset"),
            ({"machine": "fan"}, "another machine"),
            ({}, "chunk 0"),
        ]:
            fields = {"identity": identity, "size": 3, "sha256": digest, "chunks": [digest]}
            offer = Offer(**remote.heading("gw", "box", None) | fields | changes)
            spy.publish(f"gearwarden-control/gw/chunk/{offer.id}/0", b"abd", retain=True)
            spy.publish(offers, remote.sign(offer))
            assert words in spy.wait(verdicts, offer=offer.id, stage="refused")["message"]
        assert agent.monitors["box"].store.version == bundle_version(bundle())
    assert len(gateway.stored(alarm="agent.order_refused")) == 1
    assert len(gateway.stored(event="order")) == 2


def test_the_previous_model_returns_when_the_new_one_fails(
    gateway, broker, heard, newer, monkeypatch
):
    feed = Pipeline.feed
    with gateway.gearbox(), gateway.online(heard) as agent, gateway.remote(broker) as remote:
        store = agent.monitors["box"].store

        def failing(pipeline, *arguments):
            if store.version == bundle_version(newer):
                raise IndexError("a flaw")
            return feed(pipeline, *arguments)

        monkeypatch.setattr(Pipeline, "feed", failing)
        heard.wait(STATE, connected=True)
        with pytest.raises(RemoteError, match=r"a flaw.*previous model"):
            push(remote, "gw", "box", newer)
        heard.wait(EVENTS, alarm="agent.model", event="raise")
        assert store.version == bundle_version(bundle())


def test_a_model_under_which_the_agent_keeps_dying_is_given_up(gateway, broker, heard, newer):
    with gateway.online(heard), gateway.remote(broker) as remote:
        assert push(remote, "gw", "box", newer, timeout=0.1).fate == "waiting"
        heard.wait(STATE, model=bundle_version(newer))
    versions = [gateway.build().monitors["box"].store.version for _ in range(4)]
    assert versions == [bundle_version(newer)] * 3 + [bundle_version(bundle())]


def test_a_stop_while_starting_is_clean_and_no_death_of_a_model_on_trial(gateway, newer):
    def trial_starts():
        record = msgspec.json.decode((gateway.state / "ledger.json").read_bytes())
        return record["machines"]["box"]["life"]["trial"]["starts"]

    agent = gateway.build()
    store = agent.monitors["box"].store
    store.move_to(store.life.installed(store.bundles.add(newer), Settings(), Trial()))
    agent.abandon()
    # Keys are read after models, and a pipe holds the start there until something is written.
    (key := gateway.folder / "operator.pub").unlink()
    os.mkfifo(key)
    with key.open("r+b", buffering=0):
        gateway.start(wait=False)
        try:
            wait_for(lambda: trial_starts() == 1)
            gateway.stop()
        finally:
            gateway.kill()
    assert "is ready" not in gateway.log()
    assert trial_starts() == 0


def test_a_canary_that_alarms_is_rolled_back_and_spares_the_rest(
    gateway, heard, cli, tmp_path, monkeypatch
):
    def soak(seconds):
        assert seconds == 3
        heard.wait(STATE, lambda state: any(a["event"]["level"] > 1 for a in state["alarms"]))

    monkeypatch.setattr(rollout, "time", SimpleNamespace(sleep=soak, monotonic=time.monotonic))
    quieter = bundle(MACHINE, gain=0.1)
    (path := tmp_path / "wrong.gwm").write_bytes(quieter)
    with gateway.gearbox(speed=20), gateway.online(heard):
        heard.wait(STATE, connected=True)
        said = cli("push", path, "gw", "gw-2", "--soak", 3, status=1)
        assert "the canary raised an alarm" in said and "gw-2: not sent" in said
        assert f"Model {bundle_version(bundle())} is in use again" in said


def test_acknowledging_and_shelving_last_through_a_restart(gateway, broker, heard, cli):
    with gateway.gearbox() as gearbox:
        gearbox.broken = True
        with gateway.online(heard):
            heard.wait(EVENTS, alarm="vibration")
            assert "active: vibration" in cli("acknowledge", "gw", "box", "noise", status=2)
            assert "only 'box'" in cli("acknowledge", "gw", "fan", status=2)
    with gateway.online(heard):
        cli("acknowledge", "gw", "box", "vibration", "--note", "order 41")
        cli("shelve", "gw", "box", "vibration", "--hours", 2)
    heard.wait(EVENTS, event="acknowledge", where=lambda e: e["evidence"]["note"] == "order 41")
    earlier = heard.wait(STATE)["sequence"]
    with gateway.online(heard), gateway.remote(broker) as remote:
        state = heard.wait(STATE, lambda state: state["sequence"] > earlier)
        (alarm,) = [a for a in state["alarms"] if a["event"]["alarm"] == "vibration"]
        assert alarm["acknowledged_by"] == "ana" and alarm["shelved_until"]
        assert "Nothing" in remote.command("gw", "box", Acknowledge("vibration")).message
        remote.command("gw", "box", Shelve("vibration", 0.1))
        assert "still active" in heard.wait(EVENTS, event="unshelve")["message"]


def test_captures_and_trends_are_pulled_and_a_pull_resumes(
    gateway, broker, heard, cli, tmp_path, monkeypatch
):
    monkeypatch.setattr(gateway_commands, "READ_BYTES", 10_000)
    gateway.configure(tables="[report]\ntrend_seconds = 2")
    with gateway.gearbox(), gateway.online(heard), gateway.remote(broker) as remote:
        heard.wait("gearwarden/gw/box/trend")
        cli("capture", "gw", "box", "-o", tmp_path / "now")
        (original,) = gateway.state.glob("machines/box/captures/*.wav")
        assert (tmp_path / "now" / original.name).read_bytes() == original.read_bytes()

        (tmp_path / f".{original.name}.part").write_bytes(original.read_bytes()[:25_000])
        steps = []
        path = pull_file(
            remote, "gw", "box", "captures", original.name, tmp_path, progress=steps.append
        )
        assert steps[0] == 25_000 and path.read_bytes() == original.read_bytes()

        assert original.name in cli("pull", "gw", "box", "captures", "--list")
        cli("pull", "gw", "box", "trends", "-o", tmp_path / "trends")
        with pytest.raises(RemoteError, match="no device would take"):
            remote.command("gw", "box", ReadFile("captures", "../../../ledger.json", 0))
    assert [e["message"] for e in gateway.stored(event="order")] == [f"Captured {original.name}."]
    with (tmp_path / "trends/trends.csv").open() as file:
        first = next(csv.DictReader(file))
    assert (
        float(first["value.a1.rms"])
        == heard.messages("gearwarden/gw/box/trend")[0]["values"]["a1.rms"]
    )


def test_a_device_that_never_reported_is_told_apart_from_one_that_is_offline(
    gateway, heard, cli, monkeypatch
):
    monkeypatch.setattr("gearwarden.tools.remote.client.STATUS_SECONDS", 0)
    with gateway.online(heard):
        pass
    said = cli("push", gateway.folder / "box.gwm", "gw", "typo", "--canaries", 0, status=1)
    assert "waits at the broker until the device returns" in said
    assert "typo: FAILED: typo has not reported to this broker" in said


def test_with_no_trusted_key_nothing_is_obeyed(gateway, broker, heard):
    gateway.configure(top="")
    with gateway.in_process(), gateway.remote(broker) as remote:
        heard.wait(STATUS, remote=False)
        with pytest.raises(RemoteError, match="remote changes are off"):
            remote.query("gw", "box", Ping(), status=remote.status("gw"))
