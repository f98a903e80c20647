"""From `site` to an acknowledged alarm, by the commands that a user types."""

import json
import re
import ssl
import subprocess
from contextlib import ExitStack
from urllib.request import HTTPCookieProcessor, HTTPSHandler, ProxyHandler, Request, build_opener

import pytest

from gearwarden.tools import cli
from gearwarden.tools.console.guard import OWN_PAGE_HEADER
from gearwarden.tools.provision import wheels
from gearwarden.tools.provision.devices import STATE_DIR
from support import gearwarden
from support.broker import DEADLINE, Subscriber, wait_for
from support.gateway import Gateway, bundle, machine_text
from support.mail import mail_server
from support.site import Server

MACHINE = machine_text(rate=12_000, channels=2)  # its captures take several packets
HOSTED_LIMITS = "max_packet_size 131072\nallow_zero_length_clientid false"
PATTERN = """
device = "pattern"
sparkplug = {group = "plant"}
[[monitor]]
machine = "box.toml"
model = "box.gwm"
source = {type = "serial-binary", port = "{port}"}
"""


def from_kit(folder, name):
    """A gateway with its kit's configuration, but for the state folder."""
    gateway = Gateway(folder / name, device=name, machine=MACHINE)
    gateway.file = folder / f"kits/{name}/gearwarden-kit/config/agent.toml"
    gateway.file.write_text(gateway.file.read_text().replace(STATE_DIR, str(gateway.state)))
    return gateway


def browser(authority):
    secure = HTTPSHandler(context=ssl.create_default_context(cafile=authority))
    opener = build_opener(ProxyHandler({}), secure, HTTPCookieProcessor())

    def visit(url, **form):
        body = json.dumps(form).encode() if form else None
        with opener.open(Request(url, body, {OWN_PAGE_HEADER: "1"}), timeout=DEADLINE) as answer:
            return answer.read().decode()

    return visit


@pytest.mark.slow
def test_two_gateways_a_fault_an_email_and_an_acknowledgement(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(wheels, "_pip", lambda *_: None)
    with ExitStack() as running:
        mail = running.enter_context(mail_server())
        server = Server(tmp_path, HOSTED_LIMITS)
        for name, text in {
            "plant/mail.url": mail.url("ana@example.com"),
            "plant/notify.toml": 'route = [{name = "maintenance", url_file = "mail.url"}]',
            "pattern.toml": PATTERN,
            "box.toml": MACHINE,
            "fleet.csv": f"device,port\ngw-1,{tmp_path}/gw-1/port\ngw-2,{tmp_path}/gw-2/port\n",
        }.items():
            (tmp_path / name).write_text(text)
        (tmp_path / "box.gwm").write_bytes(bundle(MACHINE))
        (tmp_path / "new.gwm").write_bytes(bundle(MACHINE, seed=2))
        server.update()
        provision = "provision pattern.toml --devices fleet.csv --site plant -o kits"
        assert cli.main(provision.split()) == 0

        running.enter_context(server)
        console = running.enter_context(server.console("ana", "a long password"))
        viewer = running.enter_context(Subscriber(server.login("@viewer"), name="viewer"))
        scada = running.enter_context(Subscriber(server.login("@scada"), "spBv1.0/#", "scada"))
        gateways = [from_kit(tmp_path, name) for name in ("gw-1", "gw-2")]
        gearboxes = [running.enter_context(gateway.gearbox(speed=3)) for gateway in gateways]
        assert "accepts us, over TLS" in gearwarden("doctor", gateways[0].file).stdout
        for gateway in gateways:
            running.enter_context(gateway.online(viewer))
            topic = f"gearwarden/{gateway.device}/box/state"
            viewer.wait(topic, lambda state: state["verdict"]["standing"] == "healthy")

        gearboxes[1].broken = True
        letter = mail.wait().get_body(("plain",)).get_content()
        assert "gw-2" in letter and "gw-1" not in letter
        link = re.search(rf"{console}/\S+", letter)[0]
        visit = browser(tmp_path / "plant/authority/ca.crt")
        visit(f"{console}/login", name="ana", password="a long password")
        action = re.search(r"/alarms/\d+/acknowledge", visit(link))[0]
        visit(console + action, note="on my way")
        acknowledged = viewer.wait("gearwarden/gw-2/box/event", event="acknowledge")
        assert "ana" in acknowledged["evidence"]["by"]
        wait_for(lambda: any("DBIRTH/gw-2" in topic for topic, *_ in scada.received))

        shell = subprocess.check_output(["sh", "-c", ". plant/workstation.env && env"], text=True)
        for name, value in re.findall(r"(?m)^(GEARWARDEN_\w+)=(.*)", shell):
            monkeypatch.setenv(name, value)
        rows = map(json.loads, gearwarden("status", "--json").stdout.splitlines())
        healthy = {row["device"]: row["verdict"] == "healthy" for row in rows}
        assert healthy == {"gw-1": True, "gw-2": False}
        gearwarden("capture", "gw-1", "box", "-o", "captured")
        gearwarden("pull", "gw-2", "box", "captures", "-o", "pulled")
        for folder in ("captured", "pulled"):
            assert max(path.stat().st_size for path in (tmp_path / folder).rglob("*")) > 131_072
        gearwarden("push", "new.gwm", "gw-1")
        assert not viewer.messages("gearwarden/+/_gateway/event", severity="warning")
    assert "oversize" not in server.log()
    assert "s3cret" not in server.log() + (server.folder / "console.log").read_text()
