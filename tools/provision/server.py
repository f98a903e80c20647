"""The part of a site that goes to its server. It is made afresh each time, and has no authority."""

import re
import shutil
import tempfile
from pathlib import Path
from string import Template

import msgspec
import tomli_w
from msgspec.structs import replace

from gearwarden.agent.notify.settings import load_notify
from gearwarden.models.toml_file import read_settings_text
from gearwarden.tools.provision.carried import Carried, asset
from gearwarden.tools.provision.site import OPERATOR, OWN_RULES, SERVER, Site
from gearwarden.tools.provision.wheels import own_wheel

NOTIFY = "notify.toml"
UNIT = "gearwarden-console.service"
CONSOLE_FOLDER = "/etc/gearwarden-console"
HEADER = "# Made by `gearwarden site`, which replaces it. Change the site's folder instead.\n"


def write_server(site: Site) -> Path:
    server = site.folder / SERVER
    with tempfile.TemporaryDirectory(dir=site.folder, prefix=".draft-") as scratch:
        draft = Path(scratch, SERVER)
        draft.mkdir(mode=0o700)
        _write_broker(site, draft)
        _write_console(site, draft)
        own_wheel(draft)
        (draft / "install.sh").write_text(asset("install-server.sh"))
        if server.exists():
            shutil.rmtree(server)
        return draft.rename(server)


def _write_broker(site: Site, server: Path) -> None:
    (folder := server / "broker").mkdir()
    settings, authority = site.settings, site.authority
    carried = Carried(())
    for path in (authority.certificate, *authority.server("broker", settings.hosts)):
        carried.add(path)
    carried.copy_to(folder)
    rules = [HEADER, asset("acl", "remote"), read_settings_text(site.folder / OWN_RULES)]
    (folder / "acl").write_text("\n".join(rules), "utf-8")

    # The shipped configuration is complete by itself, for the usual ports and no revocations.
    ports = {"8883": settings.port, "8884": settings.password_port}
    text = re.sub(
        r"(?m)^listener (\d+)$",
        lambda line: f"listener {ports[line[1]]} {settings.listen or ''}".strip(),
        asset("mosquitto.conf", "remote"),
    )
    if revoked := authority.revocation_list():
        (folder / "revoked.crl").write_bytes(revoked)
        text = text.replace("# crlfile ", "crlfile ")
    (server / "mosquitto.conf").write_text(HEADER + text)


def _write_console(site: Site, server: Path) -> None:
    (folder := server / "console").mkdir()
    settings, carried = site.settings, Carried((NOTIFY,))
    certificate, key = site.authority.server("console", settings.hosts, for_browsers=True)
    files = site.login(OPERATOR)
    files |= {"key": site.signing_key, "tls_cert": certificate, "tls_key": key}
    names = {option.replace("_", "-"): carried.add(path) for option, path in files.items()}
    if (site.folder / NOTIFY).exists():
        notify = load_notify(site.folder / NOTIFY)
        routes = tuple(replace(one, url_file=carried.add(one.url_file)) for one in notify.routes)
        notify = replace(notify, routes=routes, link=notify.link or settings.console_url)
        (folder / NOTIFY).write_text(HEADER + tomli_w.dumps(msgspec.to_builtins(notify)), "utf-8")
        names["notify"] = NOTIFY
    carried.copy_to(folder)

    everywhere = "::" if ":" in settings.hosts[0] else "0.0.0.0"
    options = [
        f"--host {settings.listen or everywhere} --port {settings.console_port}",
        f"--broker {settings.broker_url}",
        *(f"--{option} {CONSOLE_FOLDER}/{name}" for option, name in names.items()),
    ]
    unit = Template(asset(UNIT)).substitute(
        options=" \\\n    ".join(options), credentials="\n".join(carried.unit_lines())
    )
    (server / UNIT).write_text(HEADER + unit)
