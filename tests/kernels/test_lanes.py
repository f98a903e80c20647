import os
import subprocess
import sys
from pathlib import Path

import pytest

from gearwarden.kernels.lanes import WIDE

TESTS = Path(__file__).parents[1]


@pytest.mark.skipif(WIDE == 4, reason="the other tests have four lanes here already")
def test_kernels_of_register_width_hold_with_the_four_lanes_of_arm():
    references = [TESTS / "kernels" / "test_indicators.py", TESTS / "lstm" / "test_engines.py"]
    chosen = "(test_indicators and not float64 and not sine) or (equations and numba)"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *references, "-k", chosen],
        env=os.environ | {"NUMBA_CPU_NAME": "generic"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
