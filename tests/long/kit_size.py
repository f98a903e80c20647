"""The size of real kits and of an installed gateway, which must then commission itself.

PYTHONPATH=tests .venv/bin/python tests/long/kit_size.py NEW_FOLDER

It needs the package index and the system's Python of this version. It installs no service.
"""

import platform
import subprocess
import sys

from support import gearwarden
from support.kits import commission, say, work_folder

work, python = work_folder(), "{}.{}".format(*sys.version_info)
gearwarden("init", "gw", "--machine", "pump", "--source", "spi", cwd=work)
for arch in ("arm64", "x86-64"):
    options = ["-o", arch, "--arch", arch, "--python", python]
    say(gearwarden("provision", "gw/agent.toml", *options, cwd=work).stdout.splitlines()[0])
own = "arm64" if platform.machine() == "aarch64" else "x86-64"
installer = work / own / "gw-01/gearwarden-kit/install.sh"
subprocess.run(["bash", installer, "--into", work / "venv"], check=True)
size = subprocess.check_output(["du", "-s", "--block-size=MB", work / "venv"], text=True)
say(f"installed, on disk: {size.split()[0]}")
commission([work / "venv/bin/gearwarden"], work)
say("it has commissioned itself")
