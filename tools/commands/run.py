"""`gearwarden run`: the agent."""

import argparse
import logging
import signal
import sys
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("agent", type=Path, metavar="AGENT.toml")
    parser.epilog = "Events are printed as JSON lines. Stop it with Ctrl-C or SIGTERM."


def run(args: argparse.Namespace) -> int:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # until the agent has something to save
    from gearwarden.agent.config import load_agent
    from gearwarden.agent.startup import run_agent
    from gearwarden.tools.remote.client import printable

    class PlainLines(logging.Formatter):
        """No name or sensor's text can forge a line of the log, or steer a terminal."""

        def formatMessage(self, record: logging.LogRecord) -> str:
            return printable(record.message)

    logging.root.handlers[0].setFormatter(PlainLines())
    run_agent(load_agent(args.agent))
    return 0
