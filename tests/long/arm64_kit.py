"""Install an arm64 kit under emulation, run the kernel tests, and score there what we train here.

    sudo PYTHONPATH=tests .venv/bin/python tests/long/arm64_kit.py NEW_FOLDER

Needs mmdebstrap, qemu-user-static and Linux 6.7 or later. The emulator is registered in a user
namespace that has no network, so the kit must be complete and this computer is left as it was.
"""

import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from support import ROOT, gearwarden
from support.kits import debian_tree, say, train_here, work_folder

PACKAGES = "base-files,base-passwd,bash,dash,coreutils,findutils,grep,sed,util-linux,libc-bin"
ENTER = """
read -r _
mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
cat /usr/lib/binfmt.d/qemu-aarch64.conf >/proc/sys/fs/binfmt_misc/register
mount --rbind /dev "$1/dev"
mount --rbind /proc "$1/proc"
exec env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin HOME=/root QEMU_CPU=cortex-a72 \
  chroot "$1" /bin/bash -ec "cd /root; $2"
"""


def in_tree(tree, command):
    # The shell that waits for its user map has no privilege; the one that it starts has.
    wait, _, enter = ENTER.strip().partition("\n")
    shell = ["sh", "-c", f'echo; {wait}; exec sh -ec "$0" sh "$@"', enter, tree, command]
    with subprocess.Popen(
        ["unshare", "--user", "--mount", "--net", *shell],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as child:
        child.stdout.readline()
        for table in ("uid_map", "gid_map"):
            Path(f"/proc/{child.pid}/{table}").write_text("0 0 65536")
        output = child.communicate("\n")[0]
    assert child.returncode == 0, output
    return output


def columns(path):
    with path.open() as file:
        header, *rows = csv.reader(file)
    return dict(zip(header, zip(*rows, strict=True), strict=True))


def compare(here, there):
    worst = 0.0
    for name, cells in here.items():
        try:
            ours, theirs = ([float(cell or "nan") for cell in c] for c in (cells, there[name]))
        except ValueError:
            assert cells == there[name], name
            continue
        np.testing.assert_allclose(theirs, ours, rtol=1e-3, atol=1e-3, err_msg=name)
        errors = np.abs(np.subtract(theirs, ours)) / np.maximum(np.abs(ours), 1)
        worst = max(worst, np.nan_to_num(errors).max())
    return worst


def main():
    work = work_folder()
    tree, site = work / "tree", train_here(work)
    include = f"--include={PACKAGES},libstdc++6,python3,systemd"
    debian_tree(tree, "bookworm", "--arch=arm64", "--variant=extract", include)
    for table in ("passwd", "group"):  # which a package's script would have made
        shutil.copy(tree / f"usr/share/base-passwd/{table}.master", tree / "etc" / table)
    say(gearwarden("provision", "agent.toml", "-o", "kits", cwd=site).stdout.splitlines()[0])
    shutil.copytree(site / "kits/gw-01/gearwarden-kit", tree / "root/kit")
    say(in_tree(tree, "uname -m; bash kit/install.sh"))

    shutil.copy(site / "failing.wav", tree / "root")
    score = ["failing.wav", "--json", "--scores", "scores.csv"]
    outputs = (
        gearwarden("score", "gearbox.gwm", *score, cwd=site).stdout,
        in_tree(tree, f"gearwarden score /etc/gearwarden/gearbox.gwm {' '.join(score)}"),
    )
    here, there = (
        [(e["event"], e["alarm"], e["severity"], e["seconds"]) for e in map(json.loads, lines)]
        for lines in map(str.splitlines, outputs)
    )
    assert here == there and here, (here, there)
    worst = compare(columns(site / "scores.csv"), columns(tree / "root/scores.csv"))
    say(f"the same events, {here}; scores differ by at most {worst:.1e}")

    fetch = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:"]
    fetch += ["--platform=manylinux_2_28_aarch64", "--platform=manylinux2014_aarch64"]
    fetch += ["--python-version=3.11", "--target", tree / "root/tools", "pytest", "hypothesis"]
    subprocess.run(fetch, check=True, env=os.environ | {"PIP_ROOT_USER_ACTION": "ignore"})
    for folder in ("kernels", "support", "sources"):
        shutil.copytree(ROOT / "tests" / folder, tree / "root/tests" / folder)
    shutil.copytree(ROOT / "docs", tree / "root/docs")
    pytest = "/opt/gearwarden/current/venv/bin/python -m pytest -q --import-mode=importlib"
    tests = "tests/kernels tests/sources/test_frames.py tests/sources/test_lines.py"
    say(in_tree(tree, f"PYTHONPATH=/root/tools:/root/tests {pytest} {tests}").splitlines()[-1])


if __name__ == "__main__":
    main()
