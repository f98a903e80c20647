"""The unit, its user and its udev rules, judged by systemd's own tools."""

import json
import os
import re
import shlex
import subprocess

import pytest

from support import ROOT, program
from support.rigs import IioRig

UNIT = ROOT / "systemd/gearwarden.service"


def run(name, *arguments):
    done = subprocess.run([program(name), *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_verify_is_clean(tmp_path):
    # The program is not installed here, and verify insists that it exists.
    unit = tmp_path / UNIT.name
    unit.write_text(re.sub(r"(?<=ExecStart=)\S+", program("true"), UNIT.read_text()))
    done = run("systemd-analyze", "verify", unit)
    assert done.stdout + done.stderr == ""


def test_exposure_is_3_or_better_with_sensors_and_numba_usable():
    run("systemd-analyze", "security", "--offline=true", "--threshold=30", UNIT)
    report = run("systemd-analyze", "security", "--offline=true", "--json=short", UNIT).stdout
    applied = {row["json_field"]: row["set"] for row in json.loads(report)}
    fatal = ["PrivateDevices", "PrivateUsers", "DeviceAllow", "ProtectKernelTunables"]
    assert not any(applied[name] for name in [*fatal, "MemoryDenyWriteExecute"])


@pytest.mark.skipif(os.geteuid() != 0, reason="systemd-sysusers sets the owners of its files")
def test_the_user_can_reach_serial_and_audio_devices(tmp_path):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/group").write_text("dialout:x:20:\naudio:x:29:\n")
    run("systemd-sysusers", f"--root={tmp_path}", ROOT / "systemd/gearwarden.sysusers")
    assert "nologin" in (tmp_path / "etc/passwd").read_text()
    groups = (tmp_path / "etc/group").read_text()
    assert "dialout:x:20:gearwarden" in groups and "audio:x:29:gearwarden" in groups


def test_the_udev_rule_opens_every_iio_file_that_the_driver_writes(tmp_path, monkeypatch):
    rig = IioRig(tmp_path, monkeypatch)
    rig.plug()
    (rig.device / "current_timestamp_clock").write_text("realtime\n")
    files = [path for path in rig.device.rglob("*") if path.is_file()]
    for path in files:
        path.chmod(0o644)
        os.utime(path, (0, 0))
    rules = (ROOT / "systemd/70-gearwarden.rules").read_text()
    command = re.search(r'RUN\+="(.*)"', rules)[1].replace("%S%p", str(rig.device))
    subprocess.run(shlex.split(command.replace("gearwarden {", f"{os.getgid()} {{")), check=True)
    source = rig.source()
    source.open()
    source.close()
    rig.unplug()
    files = [path for path in (tmp_path / "gone1").rglob("*") if path.is_file()]
    written = {path.name for path in files if path.stat().st_mtime}
    assert written == {path.name for path in files if path.stat().st_mode & 0o020}
