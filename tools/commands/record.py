"""`gearwarden record`: save a source to files that `train` reads."""

import argparse
import signal
from pathlib import Path

from gearwarden.models.errors import InputError

SECONDS, SNAPSHOT_SECONDS = 600.0, 4.0
MAX_SECONDS = 1e8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("agent", type=Path, metavar="AGENT.toml")
    add("-o", "--output", type=Path, required=True, metavar="FOLDER", help="files are added to it")
    add("--machine", metavar="NAME", help="which, if the agent file has several")
    add("--seconds", type=float, help="of signal (default: 600; for each snapshot, 4)")
    add("--every", type=float, metavar="SECONDS", help="keep only a snapshot this often")
    add("--snapshots", type=int, default=100, metavar="N", help="with --every (default: 100)")
    parser.epilog = "Ctrl-C ends it early and keeps what is recorded. Stop the agent first."


def run(args: argparse.Namespace) -> int:
    from gearwarden.agent.config import load_agent, load_machines
    from gearwarden.tools.setup.recorder import Plan, record

    config = load_agent(args.agent)
    machines = load_machines(config)
    chosen = [i for i, machine in enumerate(machines) if args.machine in (None, machine.name)]
    if len(chosen) != 1:
        names = ", ".join(repr(machine.name) for machine in machines)
        raise InputError(f"{args.agent}: choose one of {names} with --machine")
    machine, monitor = machines[chosen[0]], config.monitors[chosen[0]]

    snapshots = args.every is not None
    window = machine.window_seconds()
    seconds = args.seconds
    if seconds is None:
        seconds = max(SNAPSHOT_SECONDS if snapshots else SECONDS, window)
    if not window <= seconds <= MAX_SECONDS:
        raise InputError(f"--seconds must be from one window, {window:g}, to {MAX_SECONDS:g}")
    if snapshots and machine.kind == "telemetry":
        raise InputError("--every is for waveforms; telemetry is recorded row by row")
    if snapshots and not (seconds <= args.every <= MAX_SECONDS and args.snapshots > 0):
        raise InputError(f"--every must be at least {seconds:g} s, and --snapshots at least 1")
    plan = Plan(seconds * args.snapshots, seconds, args.every) if snapshots else Plan(seconds)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(record(machine, monitor, args.output, plan))
    return 0
