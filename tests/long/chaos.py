"""The long chaos run: `PYTHONPATH=tests python tests/long/chaos.py [ROUNDS]`."""

import sys
import tempfile
from pathlib import Path

from support.chaos import run_chaos

with tempfile.TemporaryDirectory() as folder:
    print(run_chaos(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 200))
