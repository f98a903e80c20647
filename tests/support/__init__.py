"""What the tests share."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
GEARWARDEN = [sys.executable, "-m", "gearwarden.tools.cli"]


def _missing(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(what)


def shared(relative):
    """A path in the public data beside the checkout; its absence fails in CI, else skips."""
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        _missing(f"the public data set {relative} is not in ../shared")
    return path


def program(name):
    """The path of a system program. Its absence fails in CI and skips elsewhere."""
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    if not found:
        _missing(f"{name} is not installed")
    return found


def gearwarden(*args, status=0, **options):
    """Run the command as a user would, and check its exit status."""
    done = subprocess.run(
        [*GEARWARDEN, *map(str, args)], capture_output=True, text=True, timeout=900, **options
    )
    assert done.returncode == status, done.stderr
    return done
