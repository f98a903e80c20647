"""The child that compiles beside a first start."""

import os
import subprocess
import sys

from gearwarden.agent.host import second_compiler

SCRIPT = """
import gc, os, sys
from gearwarden.agent.host.second_compiler import second_compiler
from gearwarden.kernels.jit import kernel

@kernel
def doubled(x):
    return 2 * x

os.cpu_count = lambda: int(sys.argv[1])
started, usual = [], gc.get_threshold()
sys.addaudithook(lambda name, args: name == "subprocess.Popen" and started.append(args[1]))
with second_compiler():
    assert (doubled(1), doubled(1.5)) == (2, 3)
assert gc.get_threshold() == usual
try:
    os.wait()
except ChildProcessError:  # none is left
    print(sum(command[-1].endswith("second_compiler") for command in started))
"""


def children(folder, cache, cores):
    (folder / "script.py").write_text(SCRIPT)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / cache)}
    command = [sys.executable, folder / "script.py", str(cores)]
    return int(subprocess.check_output(command, env=environment))


def test_one_child_runs_only_while_there_is_compiling_and_a_core_for_it(tmp_path):
    assert children(tmp_path, "cache", cores=4) == 1
    assert children(tmp_path, "cache", cores=4) == 0
    assert children(tmp_path, "other-cache", cores=1) == 0


def test_the_child_runs_to_its_end():
    """Its parent ignores its failure, so nothing else would tell."""
    done = subprocess.run([sys.executable, "-m", second_compiler.__name__], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
