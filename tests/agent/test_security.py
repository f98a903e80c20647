"""The shipped Mosquitto configuration, with TLS, certificates, passwords and its access rules."""

import pytest

from gearwarden.agent.protocol.commands import Capture
from gearwarden.agent.protocol.mqtt import MqttSettings
from gearwarden.models.errors import InputError
from gearwarden.tools.remote.client import Remote, RemoteError
from gearwarden.tools.remote.keys import load_private_key
from support.broker import Subscriber, wait_for
from support.gateway import MACHINE, Gateway, bundle, push
from support.shipped_broker import SECRET, by_certificate, by_password


def test_a_gateway_reports_and_takes_a_model_under_the_shipped_rules(shipped, tmp_path):
    names = {"ca_file": "ca.crt", "cert_file": "gw.crt", "key_file": "gw.key"}
    keys = "\n".join(f'{key} = "../broker/{name}"' for key, name in names.items())
    gateway = Gateway(tmp_path / "gw", f"mqtts://127.0.0.1:{shipped.port}", mqtt=keys)
    operator = Remote(by_certificate(shipped, "@operator"), load_private_key(gateway.key_file))
    with (
        Subscriber(by_password(shipped, "@viewer")) as viewer,
        gateway.gearbox(),
        gateway.online(viewer),
        operator,
    ):
        viewer.wait("gearwarden/gw/box/state", connected=True)
        assert push(operator, "gw", "box", bundle(MACHINE, seed=2)).fate == "done"
        assert operator.command("gw", "box", Capture()).files
    assert not gateway.stored(alarm="agent.broker_refuses")


def test_nobody_writes_or_reads_outside_their_own_topics(shipped):
    with (
        Remote(by_certificate(shipped, "@operator"), None) as operator,
        Remote(by_certificate(shipped, "gw"), None) as device,
        Remote(by_password(shipped, "@viewer"), None) as viewer,
    ):
        for client, topic in [
            (device, "gearwarden/other/box/event"),
            (device, "gearwarden-control/other/command"),
            (device, "gearwarden-control/gw/offer/box"),
            (viewer, "gearwarden-control/gw/command"),
            (viewer, "gearwarden/@viewer/status"),
            (operator, "gearwarden/gw/box/event"),
        ]:
            with pytest.raises(RemoteError, match="Not authorized"):
                client.publish([(topic, b"x")])
        chunk = "gearwarden-control/other/chunk/1/0"
        operator.publish([(chunk, b"x")], retain=True)
        assert [client.retained(chunk) for client in (operator, device, viewer)] == [
            b"x",
            None,
            None,
        ]


def test_neither_side_trusts_a_stranger(shipped):
    (shipped.folder / "guess").write_text("guess")
    for settings, words in [
        (by_certificate(shipped, "gw", authority="rogue"), "certificate verify failed"),
        (by_certificate(shipped, "gw", host="localhost"), "Hostname mismatch"),
        (by_certificate(shipped, "rogue"), "broker at"),
        (by_password(shipped, "gw", "guess"), "Not authorized"),
        (MqttSettings(shipped.url), "broker at"),
    ]:
        with pytest.raises(InputError, match=words), Remote(settings, None):
            pass


def test_a_password_comes_from_a_systemd_credential_and_reaches_no_log(
    shipped, tmp_path, monkeypatch
):
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(shipped.folder))
    keys = 'username = "gw"\npassword_file = "credential:mqtt"\nca_file = "credential:ca.crt"'
    gateway = Gateway(tmp_path / "gw", f"mqtts://127.0.0.1:{shipped.password_port}", mqtt=keys)
    (shipped.folder / "mqtt").write_text(f"{SECRET}-old")
    with Subscriber(by_password(shipped, "@viewer")) as viewer, gateway:
        wait_for(lambda: "refused: Not authorized" in gateway.log())
        (shipped.folder / "mqtt").write_text(SECRET)
        viewer.wait("gearwarden/gw/status", online=True)
        gateway.stop()
    for path in gateway.folder.rglob("*"):
        assert path.is_dir() or SECRET.encode() not in path.read_bytes()
