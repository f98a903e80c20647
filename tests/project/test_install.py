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


def test_a_wheel_and_a_git_url_each_run_the_demo(tmp_path):
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("this is not a git checkout")
    python, gearwarden = tmp_path / "env/bin/python", tmp_path / "env/bin/gearwarden"
    pip = (python, "-m", "pip", "--quiet")
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    run("git", "clone", "--quiet", ROOT, "source", cwd=tmp_path)
    run(*pip, "wheel", "--no-deps", "./source", cwd=tmp_path)
    for package in (next(tmp_path.glob("gearwarden-*.whl")), f"git+{ROOT.as_uri()}"):
        run(*pip, "install", package, cwd=tmp_path)
        assert "vibration" in run(gearwarden, "demo", "--headless", cwd=tmp_path).stdout
        lacking = subprocess.run(
            [gearwarden, "console"], capture_output=True, text=True, timeout=1200
        )
        assert lacking.returncode == 2 and "extra" in lacking.stderr
        run(*pip, "uninstall", "--yes", "gearwarden", cwd=tmp_path)
