"""The OPC UA source against asyncua's own server."""

from contextlib import closing

import msgspec
import numpy as np
import pytest

from gearwarden.firmware_bridge.source import SourceError
from support.broker import DEADLINE, wait_for
from support.rigs import G, OpcUaRig, source_from

opcua = pytest.importorskip("gearwarden.firmware_bridge.drivers.opcua")


@pytest.fixture(autouse=True)
def _patient_with_a_busy_server(monkeypatch):
    monkeypatch.setattr(opcua, "ANSWER_SECONDS", DEADLINE)
    monkeypatch.setattr(opcua, "CONNECT_SECONDS", DEADLINE)


def test_changes_come_by_subscription_and_only_good_numbers_count(make_rig, monkeypatch):
    monkeypatch.setattr(opcua, "CONFIRM_SECONDS", 1e9)
    rig = make_rig(OpcUaRig)
    rig.values |= {"run": True, "word": "fast"}
    rig.plug()
    names = ["x", "y", "run", "word", "typo"]
    table = rig.table | {"node": [{"name": name, "id": f"ns=2;s={name}"} for name in names]}
    table["node"][0] |= {"unit": "g", "scale": 2}

    with closing(source_from(table, names, telemetry=True)) as source:

        def becomes(*row):
            expected = [*row, np.nan, np.nan]
            wait_for(
                lambda: (b := source.read()) and np.allclose(b.samples, expected, equal_nan=True)
            )

        source.open()
        becomes(14 * G, 7.25, 1)
        assert "word holds 'fast'" in source.hint() and "BadNodeIdUnknown" in source.hint()
        rig.write("run", False)
        rig.write("y", 8.0, "UncertainLastUsableValue")
        becomes(14 * G, np.nan, 0)
        assert "y has the status UncertainLastUsableValue" in source.absent_part()
        rig.write("y", 9.0)
        becomes(14 * G, 9, 0)


class LockedRig(OpcUaRig):
    async def prepare(self, server):
        from asyncua import ua
        from asyncua.crypto.cert_gen import setup_self_signed_certificate
        from asyncua.crypto.permission_rules import User, UserRole
        from cryptography.x509.oid import ExtendedKeyUsageOID as Usage

        for name in ("server", "client", "impostor"):
            key, certificate = self.folder / f"{name}.pem", self.folder / f"{name}.der"
            usages = [Usage.CLIENT_AUTH, Usage.SERVER_AUTH]
            await setup_self_signed_certificate(key, certificate, f"urn:{name}", "gw", usages, {})
        await server.set_application_uri("urn:server")
        await server.load_certificate(self.folder / "server.der")
        await server.load_private_key(self.folder / "server.pem")
        server.set_security_policy([ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt])

        class Users:
            def get_user(self, _server, username=None, password=None, certificate=None):
                return User(UserRole.User) if (username, password) == ("gw", "right") else None

        server.iserver.set_user_manager(Users())


def test_certificates_and_a_password(make_rig, tmp_path, monkeypatch):
    rig = make_rig(LockedRig)
    rig.plug()
    for word in ("right", "wrong"):
        (tmp_path / word).write_text(f"{word}\n")
    files = {"cert_file": "client.der", "key_file": "client.pem", "password_file": "right"}
    files["server_cert_file"] = "server.der"

    def first_row(**changes):
        paths = {key: name and str(tmp_path / name) for key, name in (files | changes).items()}
        table = rig.table | paths | {"username": "gw"}
        with closing(source_from(table, telemetry=True)) as source:
            source.open()
            return wait_for(source.read).samples / G

    np.testing.assert_allclose(first_row(), [[7, 7.25]])
    for changes, words in [
        ({"password_file": "wrong"}, "BadUserAccessDenied"),
        ({"key_file": "absent"}, "absent: No such file"),
        ({"cert_file": "right"}, "must be a certificate"),
        (dict.fromkeys(["cert_file", "key_file", "server_cert_file"]), "cannot connect"),
    ]:
        with pytest.raises(SourceError, match=words):
            first_row(**changes)
    monkeypatch.setattr(opcua, "ANSWER_SECONDS", 1)  # it cannot decrypt, and says nothing
    with pytest.raises(SourceError, match="check the certificates"):
        first_row(server_cert_file="impostor.der")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"url": "opc.tcp://plc:4840", "username": "u", "password_file": "p"}, "unencrypted"),
        ({"url": "opc.tcp://u:p@plc:4840"}, "must not hold"),
        ({"cert_file": "c", "key_file": "k"}, "needs all of"),
        ({"node": [{"name": "x", "id": "i=1"}]}, "'y' has no node"),
        ({"node": [{"name": name, "id": "Speed"} for name in "xy"]}, "must look like"),
    ],
)
def test_settings_that_cannot_work_are_refused(make_rig, changes, words):
    with pytest.raises((SourceError, msgspec.ValidationError), match=words):
        source_from(make_rig(OpcUaRig).table | changes, telemetry=True)
