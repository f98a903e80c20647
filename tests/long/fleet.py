"""1,000 simulated gateways on one Mosquitto: `python tests/long/fleet.py`, about three minutes."""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.fleet_trial import run_trial

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gateways", type=int, default=1000)
    parser.add_argument("--steady-seconds", type=float, default=60)
    parser.add_argument("--backlog-hours", type=float, default=8)
    parser.add_argument("--history-days", type=float, default=365)
    parser.add_argument("--probes", type=int, default=20)
    with tempfile.TemporaryDirectory() as folder:
        figures = run_trial(Path(folder), **vars(parser.parse_args()))
    for name, figure in figures.items():
        print(f"{name:<50} {round(figure, 2):>10,}")
