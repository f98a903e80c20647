"""`gearwarden run`: the agent."""

import argparse
import os
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("agent", type=Path, metavar="AGENT.toml")
    parser.epilog = "Events are printed as JSON lines. Stop it with Ctrl-C or SIGTERM."


def run(args: argparse.Namespace) -> int:
    # Its matrices are small: a pool of BLAS threads would only spin and take memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from gearwarden.agent.config import load_agent
    from gearwarden.agent.startup import run_agent

    run_agent(load_agent(args.agent))
    return 0
