"""What is committed makes a wheel that works away from the checkout, with only what it declares.

Nothing is downloaded but the build tools: each library is a link to the one in use here.
"""

import re
import shutil
import subprocess
import sys
import venv
import zipfile
from importlib.metadata import PathDistribution, distribution

import pytest
from packaging.requirements import Requirement

from gearwarden.tools.provision.wheels import own_wheel
from support import ROOT
from support.kits import commission

PIP = (sys.executable, "-m", "pip", "--quiet")


def run(*command, cwd, status=0):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=1200)
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A folder with the wheel, and `package`, where it is installed."""
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("this is not a git checkout")
    folder = tmp_path_factory.mktemp("built")
    run(*PIP, "wheel", "--no-deps", f"git+{ROOT.as_uri()}", cwd=folder)
    wheel = next(folder.glob("*.whl"))
    run(*PIP, "install", "--no-deps", "--no-compile", "--target=package", wheel, cwd=folder)
    return folder


def libraries(needs, extra=""):
    for need in map(Requirement, needs or ()):
        if not need.marker or need.marker.evaluate({"extra": extra}):
            yield need.name
            for wanted in need.extras or [""]:
                yield from libraries(distribution(need.name).requires, wanted)


def command_with_the_needs_of(wheel, built, folder):
    venv.create(folder / "env", symlinks=True)
    (packages,) = folder.glob("env/lib/*/site-packages")
    (packages / "gearwarden.pth").write_text(str(built / "package"))
    (info,) = (path for path in zipfile.Path(wheel).iterdir() if path.name.endswith("dist-info"))
    for library in map(distribution, set(libraries(PathDistribution(info).requires))):
        for name in {file.parts[0] for file in library.files} - {"..", "__pycache__"}:
            if not (packages / name).exists():
                (packages / name).symlink_to(library.locate_file(name))
    return [folder / "env/bin/python", "-I", built / "package/bin/gearwarden"]


def test_the_wheel_is_whole_and_says_which_extra_is_lacking(built, tmp_path):
    wheel = next(built.glob("*.whl"))
    folders = ("agent", "firmware_bridge", "kernels", "models", "systemd", "tools")
    committed = run("git", "ls-tree", "-r", "--name-only", "HEAD", *folders, cwd=ROOT).stdout
    with zipfile.ZipFile(wheel) as archive:
        shipped = set(archive.namelist())
    needed = re.findall(r"(?m)^(?:.*\.py|.*/assets/.*|systemd/.*)$", committed)
    assert not [name for name in needed if f"gearwarden/{name}" not in shipped]

    gearwarden = command_with_the_needs_of(wheel, built, tmp_path)
    run(*gearwarden, "init", "pump", cwd=tmp_path)
    run(*gearwarden, "site", "plant", "--host", "server.example", cwd=tmp_path)
    assert "extra" in run(*gearwarden, "console", "--data=data", cwd=tmp_path, status=2).stderr


@pytest.mark.slow
def test_the_base_install_runs_the_demo(built, tmp_path):
    gearwarden = command_with_the_needs_of(next(built.glob("*.whl")), built, tmp_path)
    assert "vibration" in run(*gearwarden, "demo", "--headless", cwd=tmp_path).stdout


@pytest.mark.slow
def test_a_gateway_with_only_a_kits_libraries_commissions_itself(built, tmp_path):
    gearwarden = command_with_the_needs_of(own_wheel(tmp_path), built, tmp_path)
    run(gearwarden[0], "-I", "-c", "import pyarrow", cwd=tmp_path, status=1)
    commission(gearwarden, tmp_path)
