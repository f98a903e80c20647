"""Kits, with no download. tests/long installs whole ones."""

import os
import re
import subprocess
import sys
import zipfile

import pytest

from gearwarden.agent.config import load_agent, load_machines
from gearwarden.tools import cli
from gearwarden.tools.provision import wheels
from gearwarden.tools.remote.keys import write_key_pair
from support import ROOT, program

AGENT = """
device = "pattern"
trusted_keys = ["keys/operator.pub"]
[mqtt]
url = "mqtts://broker.example.com"
username = "{device}"
password_file = "keys/{device}.txt"
ca_file = "credential:ca"
[[monitor]]
machine = "machines/agent.toml"
source = {type = "modbus-rtu", port = "{port}", sensor = [{id = 1, preset = "qm30vt2"}]}
"""
WIRED = """
[[monitor.slow_source]]
type = "opcua"
url = "opc.tcp://127.0.0.1:4840"
username = "reader"
password_file = "keys/gw-1.txt"
node = [{name = "temperature", id = "ns=2;s=T"}]
[[notify.route]]
name = "maintenance"
url_file = "keys/gw-2.txt"
"""
MACHINE = 'name = "fan"\nkind = "telemetry"\nchannel = [{name = "temperature", unit = "degC"}]\n'


@pytest.fixture
def pip_calls(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_key_pair(tmp_path / "keys/operator.key")
    (tmp_path / "machines").mkdir()
    for name, text in {
        "agent.toml": AGENT,
        "machines/agent.toml": MACHINE,
        "keys/gw-1.txt": "first secret",
        "keys/gw-2.txt": "second secret",
        "fleet.csv": '\ufeffDevice;Port\r\ngw-1;/dev/ttyUSB0\r\n\r\ngw-2;"/dev/a""b\\"\r\n',
    }.items():
        (tmp_path / name).write_text(text)
    calls = []
    monkeypatch.setattr(wheels, "_pip", lambda *arguments: calls.append(arguments))
    return calls


def provision(*options):
    return cli.main(["provision", "agent.toml", "--devices", "fleet.csv", "-o", "kits", *options])


def test_each_device_gets_its_own_files_and_nothing_else(tmp_path, pip_calls):
    assert provision("--python", "3.13") == 0
    assert sorted(path.name for path in (tmp_path / "kits").iterdir()) == ["gw-1", "gw-2"]
    kit = tmp_path / "kits/gw-2/gearwarden-kit"
    config = load_agent(kit / "config/agent.toml")
    assert (config.device, config.mqtt.username) == ("gw-2", "gw-2")
    assert config.state_dir == "/var/lib/gearwarden"
    assert config.monitors[0].source.port == '/dev/a"b\\'
    assert load_machines(config)[0].name == "fan"
    assert "LoadCredential=ca" in (kit / "system/kit.conf").read_text()
    assert "requirement=gearwarden[modbus]" in (kit / "kit.txt").read_text()
    assert (kit.parent / "vendor-data").read_text().startswith("#!/bin/bash")
    assert kit.parent.stat().st_mode & 0o077 == 0
    for folder in (kit, kit / "config"):
        subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=folder, check=True)
    assert "config/" not in (kit / "SHA256SUMS").read_text(), "a sum can betray a password"
    assert (kit / "system/gearwarden.tmpfiles").exists()

    contents = [path.read_bytes() for path in kit.rglob("*") if path.is_file()]
    with zipfile.ZipFile(next(kit.glob("wheels/gearwarden-*"))) as wheel:
        contents += map(wheel.read, wheel.namelist())
    everything = b"".join(contents).decode(errors="replace")
    assert "second secret" in everything
    for private in ("first secret", "BEGIN PRIVATE KEY", str(tmp_path), str(ROOT)):
        assert private not in everything

    (download,) = pip_calls
    assert {"--python-version=3.13", "--platform=manylinux_2_27_aarch64"} <= set(download)
    assert provision() == 2, "a kit is never overwritten"


def test_each_kit_brings_what_its_own_sources_and_notifications_need(tmp_path, pip_calls, capsys):
    plain = 'device = "plain"\n[[monitor]]\nmachine = "machines/agent.toml"\n'
    plain += 'source = {type = "spi", chip = "adxl345"}\n'
    wired = plain.replace("plain", "wired") + WIRED
    (tmp_path / "plain.toml").write_text(plain)
    (tmp_path / "wired.toml").write_text(wired)
    assert cli.main(["provision", "plain.toml", "wired.toml", "-o", "kits", "--python=3.11"]) == 0
    assert sorted(call[-2].partition(".whl")[2] for call in pip_calls) == ["", "[notify,opcua]"]
    assert (
        "requirement=gearwarden\n" in (tmp_path / "kits/plain/gearwarden-kit/kit.txt").read_text()
    )

    kit = tmp_path / "kits/wired/gearwarden-kit"
    config = load_agent(kit / "config/agent.toml")
    secrets = [config.monitors[0].slow_sources[0].password_file, config.notify.routes[0].url_file]
    assert secrets == [str(kit / "config/gw-1.txt"), str(kit / "config/gw-2.txt")]
    for path in kit.rglob("*.*"):
        if path.suffix != ".whl" and (
            b"first secret" in (data := path.read_bytes()) or b"second secret" in data
        ):
            assert str(path) in secrets and path.stat().st_mode & 0o077 == 0
    assert "secret" not in capsys.readouterr().out.replace(str(tmp_path), "")


def test_a_kit_leaves_out_what_only_a_workstation_needs(tmp_path):
    with zipfile.ZipFile(wheels.own_wheel(tmp_path)) as wheel:
        metadata = wheel.read(next(name for name in wheel.namelist() if name.endswith("METADATA")))
    needs = set(re.findall(r"Requires-Dist: ([\w-]+)[^;\n]*\n", metadata.decode()))
    assert "scikit-learn" in needs, "a gateway trains its own model"
    assert not needs & {"pyarrow", "amqtt"}


@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        ("fleet.csv", "device,port\ngw-1,/dev/a\nGW-1,/dev/b\n", "GW-1"),
        ("fleet.csv", "device,port\ngw-1,/dev/a\ngw-1,/dev/b\n", "two devices"),
        ("fleet.csv", "device,port\n../up,/dev/a\n", "line 2"),
        ("fleet.csv", "device,port\ngw-3,/dev/a\n", "gw-3.txt: no such file"),
        ("fleet.csv", "device,port\ngw-1,ttyUSB0\n", "full path"),
        ("fleet.csv", "device\ngw-1\n", "nothing is given for {port}"),
        ("fleet.csv", "gw-1,/dev/a\n", "first line"),
        ("fleet.csv", "", "first line"),
        ("agent.toml", AGENT.replace("operator.pub", "operator.key"), "not an Ed25519 public"),
    ],
)
def test_bad_input_is_refused_before_any_download(tmp_path, pip_calls, capsys, file, text, words):
    (tmp_path / file).write_text(text)
    assert provision() == 2
    assert words in capsys.readouterr().err
    assert not pip_calls and not (tmp_path / "kits").exists()


def test_the_installer_refuses_a_damaged_kit_or_another_processor(tmp_path, pip_calls):
    other = "x86-64" if os.uname().machine == "aarch64" else "arm64"
    provision("--arch", other)
    kit = tmp_path / "kits/gw-1/gearwarden-kit"
    for words in ("the kit is for 64-bit", "the kit is damaged"):
        done = subprocess.run(["bash", kit / "install.sh"], capture_output=True, text=True)
        assert done.returncode == 1 and words in done.stderr
        (kit / "config/gw-1.txt").write_text("cut sh")


def test_the_scripts_pass_shellcheck():
    scripts = list((ROOT / "tools/provision/assets").glob("*.sh"))
    subprocess.run([program("shellcheck"), *scripts], check=True)


def test_our_wheel_installs_and_runs_and_is_always_the_same(tmp_path):
    wheel = wheels.own_wheel(tmp_path)
    assert wheel.read_bytes() == wheels.own_wheel(tmp_path).read_bytes()
    site = tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--no-compile"]
    subprocess.run([*pip, "--target", site, wheel], check=True, capture_output=True)
    assert (site / "gearwarden/systemd/gearwarden.service").exists()
    # With -S nothing but the wheel can be imported.
    command = [sys.executable, "-S", site / "bin/gearwarden", "init", tmp_path / "new"]
    subprocess.run(command, env={"PYTHONPATH": str(site)}, check=True, cwd=tmp_path)
    assert load_agent(tmp_path / "new/agent.toml").device == "gw-01"


def test_dependencies_that_only_the_device_needs_are_found(tmp_path):
    with zipfile.ZipFile(tmp_path / "a-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr(
            "a-1.dist-info/METADATA",
            "Name: a\nRequires-Dist: old>=2; python_version < '3.12'\n"
            "Requires-Dist: arm; platform_machine == 'aarch64'\n"
            "Requires-Dist: optional; extra == 'more'\n",
        )
    assert wheels._overlooked(tmp_path, "aarch64", "3.11") == ["arm", "old>=2"]
    assert wheels._overlooked(tmp_path, "x86_64", "3.13") == []
