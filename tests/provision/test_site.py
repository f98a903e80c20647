"""`gearwarden site`: its keys, its installer, and real Mosquitto under what it writes."""

import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from cryptography import x509

from gearwarden.agent.config import load_agent
from gearwarden.models.errors import InputError
from gearwarden.tools import cli
from gearwarden.tools.provision import wheels
from gearwarden.tools.provision.site import Site
from gearwarden.tools.remote.client import Remote, RemoteError
from gearwarden.tools.remote.keys import write_key_pair
from support import program
from support.site import Server

AGENT = """
device = "gw-1"
[[monitor]]
machine = "fan.toml"
source = {type = "mqtt", url = "mqtts://server.example", topic = "plant/fan"}
"""
MACHINE = 'name = "fan"\nkind = "telemetry"\nchannel = [{name = "temperature", unit = "degC"}]\n'


@pytest.fixture(autouse=True)
def workstation(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(wheels, "_pip", lambda *_: None)
    Path("agent.toml").write_text(AGENT)
    Path("fan.toml").write_text(MACHINE)


def site(*options):
    return cli.main(["site", "plant", *options])


def provision(output="kits"):
    return cli.main(["provision", "agent.toml", "--site", "plant", "-o", output])


def contents(folder, pattern="*"):
    return {path: path.read_bytes() for path in Path(folder).rglob(pattern) if path.is_file()}


def test_running_again_changes_nothing_and_a_new_host_changes_no_key():
    assert site("--host", "Server.Example", "--console-port", "9000") == provision() == 0
    before, keys = contents("plant"), contents("plant", "*.key")
    assert site() == provision("again") == 0
    assert contents("plant") == before
    assert [*contents("kits", "*.key").values()] == [*contents("again", "*.key").values()]
    assert all(path.stat().st_mode & 0o077 == 0 for path in [*keys, *contents("kits", "*.key")])

    assert site("--host", "10.0.0.5") == 0
    assert contents("plant", "*.key") == keys
    assert Site(Path("plant")).settings.console_url == "https://10.0.0.5:9000"
    served = x509.load_pem_x509_certificate(Path("plant/server/broker/broker.crt").read_bytes())
    names = served.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert [str(name.value) for name in names] == ["10.0.0.5", "server.example"]


def test_a_kit_gets_its_own_login_and_neither_it_nor_the_server_the_authority():
    assert site("--host", "server.example") == provision() == 0
    config = load_agent(Path("kits/gw-1/gearwarden-kit/config/agent.toml"))
    assert config.mqtt.url == "mqtts://server.example:8883"
    assert config.monitors[0].source.cert_file == config.mqtt.cert_file
    assert Path(*config.trusted_keys).read_bytes() == Path("plant/operator.pub").read_bytes()
    private = [data for data in contents("kits").values() if b"BEGIN PRIVATE KEY" in data]
    assert private == [Path("plant/authority/clients/gw-1.key").read_bytes()]
    assert Path("plant/authority/ca.key").read_bytes() not in contents("plant/server").values()


def test_openssl_takes_each_certificate_for_its_own_purpose_only_even_with_a_wrong_clock():
    assert site("--host", "server.example") == provision() == 0

    def verifies(name, purpose, *options):
        command = [program("openssl"), "verify", "-x509_strict", "-CAfile", "ca.crt", *options]
        done = subprocess.run([*command, "-purpose", purpose, name], cwd="plant/authority")
        return done.returncode == 0

    assert verifies("clients/gw-1.crt", "sslclient")
    assert not verifies("clients/gw-1.crt", "sslserver")
    assert not verifies("servers/broker.crt", "sslclient")
    assert verifies("servers/broker.crt", "sslserver", "-attime", "60")
    assert verifies("servers/console.crt", "sslserver", "-verify_hostname", "server.example")


@pytest.mark.parametrize(
    "name",
    ["authority/ca.key", "authority/ca.crt", "authority/servers/broker.key", "operator.key"],
)
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("damaged")])
def test_a_lost_key_is_reported_and_not_replaced(name, damage, capsys):
    site("--host", "server.example")
    damage(Path("plant", name))
    before = contents("plant")
    assert site() == 2
    assert name in capsys.readouterr().err and contents("plant") == before


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], "needs --host"),
        (["--host", "mqtts://server"], "no port or scheme"),
        (["--host", "server\n"], "no port or scheme"),
        (["--host", "10.0.0.256"], "no port or scheme"),
        (["--host", "0.0.0.0"], "gateways reach"),
        (["--host", "server", "--listen", "eth0"], "IP address"),
        (["--host", "server", "--port", "8884"], "must differ"),
        (["--host", "server", "--console-port", "443"], "1024"),
        (["--host", "server", "--revoke", "gw-9"], "no certificate"),
    ],
)
def test_bad_options_are_refused(options, words, capsys):
    assert site(*options) == 2
    assert words in capsys.readouterr().err and not Path("plant/site.toml").exists()


def test_a_kit_is_not_quietly_moved_from_another_broker(capsys):
    site("--host", "server.example")
    Path("agent.toml").write_text(f'mqtt = {{url = "mqtts://other.example"}}\n{AGENT}')
    assert provision() == 2
    assert "another broker" in capsys.readouterr().err and not contents("plant", "gw-1.*")


def test_an_existing_authority_and_signing_key_are_adopted():
    Path("plant/authority").mkdir(parents=True)
    command = "req -x509 -newkey rsa:2048 -nodes -subj /CN=works -keyout ca.key -out ca.crt"
    subprocess.run([program("openssl"), *command.split()], cwd="plant/authority", check=True)
    write_key_pair(Path("plant/operator.key"))
    before = contents("plant")
    assert site("--host", "server.example") == 0
    assert before.items() <= contents("plant").items()
    verify = [program("openssl"), "verify", "-CAfile", "ca.crt", "servers/broker.crt"]
    subprocess.run(verify, cwd="plant/authority", check=True)


def test_the_installer_spares_a_broker_in_use_and_keeps_passwords():
    site("--host", "server.example")
    install = ["bash", "plant/server/install.sh", "--into", "root"]
    (folder := Path("root/etc/mosquitto")).joinpath("conf.d").mkdir(parents=True)
    (folder / "mosquitto.conf").write_text("persistence true\n")
    (folder / "conf.d/line.conf").write_text("listener 1883\n")
    refused = subprocess.run(install, capture_output=True, text=True)
    assert refused.returncode == 1 and "--replace-broker" in refused.stderr
    (folder / "conf.d/line.conf").unlink()
    subprocess.run(install, check=True)
    (folder / "gearwarden/passwords").write_text("kept")
    subprocess.run(install, check=True)
    assert (folder / "gearwarden/passwords").read_text() == "kept"
    assert (folder / "mosquitto.conf.before-gearwarden").read_text() == "persistence true\n"


def test_the_consoles_unit_is_valid_and_names_no_secret(tmp_path):
    site("--host", "server.example")
    Path("plant/mail.url").write_text("mailto://ana:hunter2@mail.example")
    routes = '{name = "a", url_file = "mail.url"}, {name = "b", url_file = "credential:phone"}'
    Path("plant/notify.toml").write_text(f"route = [{routes}]")
    assert site() == 0
    holders = [path.name for path, data in contents("plant/server").items() if b"hunter2" in data]
    assert holders == ["mail.url"]
    notify = tomllib.loads(Path("plant/server/console/notify.toml").read_text())
    assert notify["link"] == "https://server.example:8470"
    text = Path("plant/server/gearwarden-console.service").read_text()
    assert "LoadCredential=phone\n" in text
    unit = tmp_path / "console.service"
    unit.write_text(re.sub(r"(?<=ExecStart=)\S+", program("true"), text))
    analyze = program("systemd-analyze")
    assert subprocess.run([analyze, "verify", unit], capture_output=True).stderr == b""
    subprocess.run([analyze, "security", "--offline=true", "--threshold=30", unit], check=True)


def test_a_revoked_gateway_is_shut_out_and_its_successor_let_in(tmp_path):
    server = Server(tmp_path)
    server.login("gw-1")
    old = {
        key: str(shutil.copy(f"plant/authority/clients/gw-1.{end}", tmp_path))
        for key, end in [("cert_file", "crt"), ("key_file", "key")]
    }
    with server, Remote(server.login("gw-1", **old), None):
        pass
    for _ in range(2):
        server.update("--revoke", "gw-1")
    with server:
        with Remote(server.login("gw-1"), None), Remote(server.login("@operator"), None):
            pass
        with (
            pytest.raises(InputError, match="broker at"),
            Remote(server.login("gw-1", **old), None),
        ):
            pass


@pytest.mark.parametrize(
    ("user", "allowed", "forbidden"),
    [
        (
            "gw",
            ["gearwarden/gw/box/orders", "spBv1.0/a/NBIRTH/gw", "spBv1.0/a/DDATA/gw/box"],
            ["spBv1.0/a/NBIRTH/other", "spBv1.0/a/NCMD/other", "spBv1.0/STATE/scada", "plant/a"],
        ),
        ("@viewer", [], ["spBv1.0/a/NBIRTH/@viewer", "spBv1.0/a/NCMD/gw"]),
        (
            "@scada",
            ["spBv1.0/a/NCMD/gw", "spBv1.0/STATE/scada", "plant/a"],
            ["gearwarden/@scada/status", "spBv1.0/a/NBIRTH/@scada", "spBv1.0/a/NDATA/gw"],
        ),
    ],
)
def test_sparkplug_and_the_sites_own_rules(tmp_path, user, allowed, forbidden):
    server = Server(tmp_path)
    Path("plant/own.acl").write_text("user @scada\ntopic write plant/#\n")
    server.update()
    with server, Remote(server.login(user), None) as client:
        client.publish([(topic, b"x") for topic in allowed], retain=True)
        for topic in forbidden:
            with pytest.raises(RemoteError, match="Not authorized"):
                client.publish([(topic, b"x")])
        if user == "gw":
            assert client.retained(allowed[0]) == b"x"
