"""Mosquitto under the shipped configuration and access rules, and ways to log in to it."""

import datetime
import getpass
import subprocess
from importlib.resources import files
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from gearwarden.agent.protocol.mqtt import MqttSettings
from support import program
from support.broker import Broker, free_port

SECRET = "correct-horse-41"


def certify(folder, stem, name, authority=None, expired=False):
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    issuer, signer = authority or (subject, key)
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    now -= 2 * day * expired
    draft = x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
    )
    # As a plant's usually is: with no key usage or key identifiers, which strict checking wants.
    draft = draft.add_extension(x509.BasicConstraints(authority is None, None), False)
    address = x509.IPAddress(ip_address("127.0.0.1"))
    draft = draft.add_extension(x509.SubjectAlternativeName([address]), False)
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
