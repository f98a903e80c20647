"""A site's server, laid out by its own installer under a folder, and run from there."""

import getpass
import re
import shlex
import subprocess
from contextlib import contextmanager

from gearwarden.agent.protocol.mqtt import MqttSettings
from gearwarden.tools import cli
from gearwarden.tools.provision.site import Site
from support import GEARWARDEN
from support.broker import DEADLINE, Broker, free_port, wait_for


class Server(Broker):
    """Only folders are changed, and `limits` added. No user or service is made."""

    def __init__(self, folder, limits=""):
        self.site, self.limits = folder / "plant", limits
        super().__init__(folder / "root")
        ports = ["--port", self.port, "--password-port", free_port(), "--console-port", free_port()]
        self.update("--host", "127.0.0.1", "--listen", "127.0.0.1", *ports)

    def update(self, *options):
        assert cli.main(["site", str(self.site), *map(str, options)]) == 0
        subprocess.run(["bash", self.site / "server/install.sh", "--into", self.folder], check=True)
        (self.folder / "var/lib/mosquitto").mkdir(parents=True, exist_ok=True)
        text = f"user {getpass.getuser()}\n{self._moved('etc/mosquitto/mosquitto.conf')}"
        (self.folder / "mosquitto.conf").write_text(f"{text}{self.limits}\n")

    def login(self, name, **changes):
        site = Site(self.site)
        files = {key: str(path) for key, path in site.login(name).items()}
        return MqttSettings(site.settings.broker_url, **files | changes)

    @contextmanager
    def console(self, user, password):
        """By the unit's own command line. Yields its address."""
        unit = self._moved("etc/systemd/system/gearwarden-console.service").replace("\\\n", "")
        command = [*GEARWARDEN, *shlex.split(re.search("ExecStart=(.*)", unit)[1])[1:]]
        subprocess.run([*command, "--add-user", user], input=password, text=True, check=True)
        log = self.folder / "console.log"
        with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out) as process:
            try:
                wait_for(lambda: process.poll() is not None or "is at" in log.read_text())
                assert process.poll() is None, log.read_text()
                yield Site(self.site).settings.console_url
            finally:
                process.terminate()
                process.wait(DEADLINE)

    def _moved(self, name):
        return re.sub(r" /(etc|var)/", rf" {self.folder}/\1/", (self.folder / name).read_text())
