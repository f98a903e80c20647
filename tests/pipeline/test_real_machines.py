import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import shared


@pytest.mark.parametrize("check", ["states", "diagnosis", "life"])
def test_the_alarms_on_public_recordings_can_be_believed(check):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [sys.executable, shared("trust.py"), check],
        capture_output=True,
        text=True,
        env=os.environ | {"PATH": path},
    )
    assert done.returncode == 0, done.stdout + done.stderr
