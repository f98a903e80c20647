import os
import subprocess
import sys
from pathlib import Path

import pytest

from gearwarden.kernels.lanes import WIDE

TESTS = Path(__file__).parents[1]
REFERENCES = [
    "kernels/test_indicators.py",
    "kernels/test_fourier.py",
    "kernels/test_spectrum.py",
    "diagnosis/test_signal_kernels.py",
    "lstm/test_engines.py",
]
CHOSEN = (
    "(test_indicators and not float64 and not sine) or (equations and numba)"
    " or test_fourier or test_spectrum or test_signal_kernels"
)
NARROWER = {
    4: {"NUMBA_CPU_NAME": "generic"},  # as on ARM
    8: {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "+avx"},  # as on most PCs
}


@pytest.mark.parametrize("lanes", [lanes for lanes in NARROWER if lanes < WIDE])
def test_kernels_of_register_width_hold_with_narrower_registers(lanes):
    files = [TESTS / name for name in REFERENCES]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *files, "-k", CHOSEN],
        env=os.environ | NARROWER[lanes],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
