"""The kernel cache, as a second process meets it."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import sys
import numpy as np
from gearwarden.kernels.jit import damaged_entries, kernel

@kernel
def doubled(x):
    out = np.empty(len(x))
    for i in range(len(x)):
        out[i] = 2 * x[i]
    return out

assert list(doubled(np.ones(2, sys.argv[1]))) == [2, 2]
outcome = "loaded" if doubled.stats.cache_hits else "repaired" if damaged_entries else "compiled"
print(outcome, "numba.np.linalg" in sys.modules)
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run(dtype="float32"):
        command = [sys.executable, tmp_path / "script.py", dtype]
        return subprocess.check_output(command, env=environment, text=True).split()

    assert run()[0] == "compiled"
    return run


def test_a_warm_start_does_not_import_the_compiler(start):
    assert start() == ["loaded", "False"]


@pytest.mark.parametrize("files", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("emptied", [True, False])
def test_a_file_damaged_by_a_power_cut_is_replaced(start, tmp_path, files, emptied):
    (path,) = tmp_path.rglob(files)
    data = path.read_bytes()
    middle = len(data) // 2
    path.write_bytes(b"" if emptied else data[:middle] + bytes(64) + data[middle + 64 :])
    assert start()[0] == "repaired"
    assert start()[0] == "loaded"


def test_code_for_other_types_is_not_run(start, tmp_path):
    start("float64")
    single, double = sorted(tmp_path.rglob("*.nbc"))
    single.write_bytes(double.read_bytes())
    assert start()[0] == "compiled"
