"""The shipped Mosquitto configuration, with TLS, certificates, passwords and its access rules."""

import datetime
import getpass
import subprocess
from importlib.resources import files
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from gearwarden.agent.commands import Capture
from gearwarden.agent.mqtt import MqttSettings
from gearwarden.models.errors import InputError
from gearwarden.tools.remote.client import Remote, RemoteError
from gearwarden.tools.remote.keys import load_private_key
from gearwarden.tools.remote.transfers import push
from support import program
from support.broker import Broker, Subscriber, free_port, wait_for
from support.gateway import MACHINE, Gateway, bundle

SECRET = "correct-horse-41"


def certify(folder, stem, name, authority=None):
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    issuer, signer = authority or (subject, key)
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    draft = x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
    )
    for extension, critical in [
        (x509.BasicConstraints(authority is None, None), True),
        (x509.KeyUsage(True, *[False] * 4, authority is None, *[False] * 3), True),
        (x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False),
        (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
        (x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False),
    ]:
        draft = draft.add_extension(extension, critical)
    pem = serialization.Encoding.PEM
    (folder / f"{stem}.crt").write_bytes(draft.sign(signer, hashes.SHA256()).public_bytes(pem))
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (folder / f"{stem}.key").write_bytes(key.private_bytes(pem, *plain))
    return subject, key


@pytest.fixture
def shipped(tmp_path):
    """The shipped files, with only their folders and ports changed."""
    broker = Broker(folder := tmp_path / "broker")
    broker.password_port = free_port()
    authority = certify(folder, "ca", "plant")
    for name in ("broker", "gw", "@operator"):
        certify(folder, name, name, authority)
    certify(folder, "rogue", "gw")
    (folder / "passwords").write_text(f"gw:{SECRET}\n@viewer:{SECRET}\n")
    subprocess.run([program("mosquitto_passwd"), "-U", folder / "passwords"], check=True)
    (folder / "secret").write_text(f"{SECRET}\n")
    assets = files("gearwarden.tools.remote") / "assets"
    (folder / "acl").write_text((assets / "acl").read_text())
    (folder / "mosquitto.conf").write_text(
        f"user {getpass.getuser()}\n"
        + (assets / "mosquitto.conf")
        .read_text()
        .replace("/etc/mosquitto/gearwarden", str(folder))
        .replace("/var/lib/mosquitto", str(folder))
        .replace("listener 8883", f"listener {broker.port} 127.0.0.1")
        .replace("listener 8884", f"listener {broker.password_port} 127.0.0.1")
    )
    with broker:
        yield broker


def by_certificate(broker, name, host="127.0.0.1", authority="ca"):
    names = {"ca_file": f"{authority}.crt", "cert_file": f"{name}.crt", "key_file": f"{name}.key"}
    paths = {key: str(broker.folder / value) for key, value in names.items()}
    return MqttSettings(f"mqtts://{host}:{broker.port}", **paths)


def by_password(broker, name, secret="secret"):
    return MqttSettings(
        f"mqtts://127.0.0.1:{broker.password_port}",
        username=name,
        password_file=str(broker.folder / secret),
        ca_file=str(broker.folder / "ca.crt"),
    )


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
        assert push(operator, "gw", "box", bundle(MACHINE, seed=2)).stage == "installed"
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
