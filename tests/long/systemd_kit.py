"""Boot Debian 13 with a kit on its boot partition, and follow the unit through its life.

    sudo PYTHONPATH=tests .venv/bin/python tests/long/systemd_kit.py NEW_FOLDER

Needs mmdebstrap and systemd-container, on x86-64. The container has only its own loopback.
"""

import json
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from support import gearwarden
from support.broker import wait_for
from support.kits import AGENT, debian_tree, say, train_here, work_folder

PACKAGES = "systemd,systemd-sysv,dbus,udev,python3,cloud-init,procps,mosquitto,mosquitto-clients"
# As on Raspberry Pi OS, cloud-init reads the boot partition and looks nowhere else.
CLOUD = """
datasource_list: [NoCloud]
datasource: {NoCloud: {seedfrom: "file:///boot/firmware/"}}
network: {config: disabled}
"""
PATIENCE = 1200


class Container:
    def __init__(self, init):
        self._enter = ["nsenter", "--target", init, "--all", "--", "/usr/bin/env", "-i", "-C", "/"]
        self._enter += ["PATH=/usr/local/bin:/usr/sbin:/usr/bin", "bash", "-c"]

    def run(self, command, status=0):
        done = subprocess.run([*self._enter, command], capture_output=True, text=True)
        assert status in (None, done.returncode), done.stdout + done.stderr
        return (done.stdout + done.stderr).strip()

    def unit(self, key):
        return self.run(f"systemctl show --value --property={key} gearwarden")

    def release(self):
        return self.run("readlink /opt/gearwarden/current")

    def play(self, *options):
        self.run("systemctl stop sensor", status=None)
        self.run(
            "systemd-run --unit=sensor --collect --uid=gearwarden -p RuntimeDirectory=sensor "
            "/usr/local/bin/gearwarden simulate /etc/gearwarden/gearbox.toml --frames "
            f"--pty /run/sensor/port {' '.join(options)}"
        )

    def wait(self, what, condition):
        wait_for(lambda: time.sleep(1) or condition(), what, PATIENCE)

    def wait_for_restart(self, signal):
        before = self.unit("MainPID")
        self.run(f"kill -{signal} {before}")
        self.wait("a restart", lambda: self.unit("MainPID") not in (before, "0"))
        self.wait("readiness", lambda: self.unit("SubState") == "running")


@contextmanager
def booted(tree, log):
    options = ["--boot", "--private-network", "--register=no", "--keep-unit", "--console=pipe"]
    command = ["systemd-nspawn", "--quiet", "--directory", tree, *options]
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output) as nspawn,
    ):

        def init():
            assert nspawn.poll() is None, log.read_text()
            children = Path(f"/proc/{nspawn.pid}/task/{nspawn.pid}/children").read_text().split()
            manager = "root/run/systemd/private"
            return next((pid for pid in children if Path("/proc", pid, manager).exists()), None)

        try:
            yield Container(wait_for(init, "the container's systemd"))
        finally:
            nspawn.terminate()


def make_kit(site, agent, target):
    (site / "agent.toml").write_text(agent)
    options = ["--arch", "x86-64", "--python", "3.13"]
    gearwarden("provision", "agent.toml", "-o", "kits", *options, cwd=site)
    shutil.copytree(site / "kits/gw-01", target, dirs_exist_ok=True)
    shutil.rmtree(site / "kits")


def first_boot(box, boot):
    box.run("cloud-init status --wait", status=None)
    assert box.run("ls -A /var/lib/cloud/scripts/per-boot") == ""
    assert box.unit("SubState") == "running", (boot / "gearwarden-install.log").read_text()
    assert not (boot / "gearwarden-kit").exists()
    assert box.run("cat /root/users-own") == "kept"
    assert box.run("systemd-analyze verify gearwarden.service") == ""
    assert "Fail:    0" in box.run("udevadm verify /etc/udev/rules.d/70-gearwarden.rules")
    say(f"installed at first boot; {box.run('systemd-analyze security gearwarden | tail -1')}")


def alarm(box):
    box.play("--seed 2 --fault outer_race,severity=0.6,onset=10")
    listen = "mosquitto_sub -t 'gearwarden/+/+/event' -W 120"
    event = json.loads(box.run(f"""grep -m1 '"kind":"machine"' <({listen} 2>&1)"""))
    say(f"a subscriber got: {event['message']}")


def restarts(box):
    box.run("systemctl restart gearwarden")
    began, ready = (
        int(box.unit(f"{k}TimestampMonotonic")) for k in ("InactiveExit", "ActiveEnter")
    )
    say(f"ready in {(ready - began) / 1e6:.1f} s with a warm cache")
    box.wait_for_restart("KILL")
    box.wait_for_restart("STOP")
    assert "Watchdog timeout" in box.run("journalctl --unit gearwarden")
    say("restarted after a kill, and by the watchdog after a hang")
    box.run("systemctl stop gearwarden; rm -r /var/cache/gearwarden/*")
    began = time.monotonic()
    box.run("systemctl start gearwarden")
    say(f"ready in {time.monotonic() - began:.0f} s with no cache")


def upgrades(box, site, tree):
    first = box.release()
    learning = AGENT.replace('model = "gearbox.gwm"', "baseline_hours = 0.01")
    make_kit(site, learning, tree / "root/second")
    box.run("echo '# edited' >>/etc/gearwarden/agent.toml")
    assert "was edited" in box.run("bash /root/second/gearwarden-kit/install.sh", status=1)
    box.play("--seed 3")
    box.run("bash /root/second/gearwarden-kit/install.sh --replace-config")
    second = box.release()
    assert second != first
    status = "mosquitto_sub -t gearwarden/gw-01/gearbox/state -C 1 -W 5"
    box.wait("its own model", lambda: json.loads(box.run(status))["model"])
    say("upgraded; the sandboxed agent then trained a model of its own")

    # This release passes the check, but cannot start.
    kit = "/root/second/gearwarden-kit"
    box.run(
        f"cd {kit} && echo Environment=PYTHONHOME=/nowhere >>system/kit.conf && "
        "sed -i /kit.conf/d SHA256SUMS"
    )
    assert "it is back on" in box.run(f"bash {kit}/install.sh", status=1)
    assert (box.release(), box.unit("SubState")) == (second, "running")
    assert len(box.run("ls /opt/gearwarden/releases").split()) == 2
    say("went back by itself from a release that did not start")

    box.run("/opt/gearwarden/current/install.sh rollback")
    assert (box.release(), box.unit("SubState")) == (first, "running")
    assert "# edited" in box.run("cat /etc/gearwarden/agent.toml")
    say("rolled back, with the configuration")


def main():
    work = work_folder()
    tree, site = work / "tree", train_here(work)
    debian_tree(tree, "trixie", "--variant=minbase", f"--include={PACKAGES}")
    boot = tree / "boot/firmware"
    make_kit(site, AGENT, boot)
    (boot / "meta-data").write_text("instance-id: card\ndsmode: local\n")
    (boot / "user-data").write_text("#cloud-config\nruncmd: ['echo kept >/root/users-own']\n")
    (tree / "etc/cloud/cloud.cfg.d/99_boot-partition.cfg").write_text(CLOUD)
    with booted(tree, work / "console.log") as box:
        first_boot(box, boot)
        alarm(box)
        restarts(box)
        upgrades(box, site, tree)


if __name__ == "__main__":
    main()
