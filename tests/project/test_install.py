"""The base install, as a wheel and from git, runs the demo away from the checkout."""

import shutil
import subprocess
import sys

import pytest

from support import ROOT


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def installed_files(environment):
    """pip's own list, with a checksum of each, but for the note of where they came from."""
    (record,) = environment.glob("lib/*/site-packages/gearwarden-*.dist-info/RECORD")
    return [line for line in record.read_text().splitlines() if "direct_url.json" not in line]


def test_a_wheel_and_a_git_url_install_the_same_files_which_run_the_demo(tmp_path):
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("this is not a git checkout")
    python, gearwarden = tmp_path / "env/bin/python", tmp_path / "env/bin/gearwarden"
    pip = (python, "-m", "pip", "--quiet")
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    run("git", "clone", "--quiet", ROOT, "source", cwd=tmp_path)
    run(*pip, "wheel", "--no-deps", "./source", cwd=tmp_path)
    run(*pip, "install", next(tmp_path.glob("gearwarden-*.whl")), cwd=tmp_path)
    from_wheel = installed_files(tmp_path / "env")
    run(*pip, "uninstall", "--yes", "gearwarden", cwd=tmp_path)
    run(*pip, "install", f"git+{(tmp_path / 'source').as_uri()}", cwd=tmp_path)
    assert installed_files(tmp_path / "env") == from_wheel
    shutil.rmtree(tmp_path / "source")

    assert "vibration" in run(gearwarden, "demo", "--headless", cwd=tmp_path).stdout
    lacking = subprocess.run([gearwarden, "console"], capture_output=True, text=True, timeout=1200)
    assert lacking.returncode == 2 and "extra" in lacking.stderr
