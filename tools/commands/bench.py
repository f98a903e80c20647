"""Run the real agent on simulated sensors, and say how many channels this computer carries."""

import argparse
import sys
from pathlib import Path

from gearwarden.models.errors import InputError

MACHINES = 3
SECONDS = 24
# One agent is one Python process, so it is planned on one core, with room for alarms and training.
USABLE_CPU = 0.5
USABLE_MEMORY = 0.5
MOST_MONITORS = 256
RATES = (1000, 200_000)
CHANNELS = (1, 16)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rate", type=int, default=48_000, metavar="HZ", help="of each channel (default: 48000)"
    )
    parser.add_argument(
        "--channels", type=int, default=4, metavar="N", help="of each machine (default: 4)"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> int:
    for option, (least, most) in (("rate", RATES), ("channels", CHANNELS)):
        if not least <= getattr(args, option) <= most:
            raise InputError(f"--{option} must be from {least:,} to {most:,}")
    import msgspec

    from gearwarden.tools.benchmarks import fleet, workload

    print("Training a model; the first time also compiles, for some minutes...", file=sys.stderr)
    machine = workload.machine_file("gearbox", args.rate, args.channels)
    workload.trained(machine)
    frames = fleet.sensor_frames(machine, SECONDS, workload.damage(onset=6, growth=12))
    runs = []
    for count in (1, MACHINES):
        print(f"Watching {count} failing in real time, for {SECONDS} s...", file=sys.stderr)
        runs.append(fleet.run_fleet(machine, count, frames))
    one, several = runs

    share = several.cpu_share / MACHINES
    further = max((several.resident - one.resident) / (MACHINES - 1), 1.0)
    memory = USABLE_MEMORY * fleet.megabytes(Path("/proc/meminfo"), "MemTotal")
    limits = {
        "the processor": int(USABLE_CPU / share),
        "memory": max(0, int(1 + (memory - one.resident) / further)),
        "the most monitors of one agent": MOST_MONITORS,
    }
    if several.lag > 1:
        limits["the serial port's speed"] = int(one.lag <= 1)
    cause = min(limits, key=limits.__getitem__)
    machines = limits[cause]
    if args.json:
        found = {
            "machines": machines,
            "channels": machines * args.channels,
            "sample_rate": args.rate,
            "limited_by": cause,
            "cpu_share_per_machine": round(share, 5),
            "first_machine_mb": round(one.resident),
            "further_machine_mb": round(further, 1),
        }
        print(msgspec.json.encode(found).decode())
        return 0
    print(
        f"This computer can carry about {machines * args.channels:,} channels at {args.rate:,} Hz, "
        f"as {machines} machines of {args.channels}. The limit is {cause}.\n"
        f"A failing machine takes {share:.2%} of a core. The first takes {one.resident:.0f} MB, "
        f"and each further one {further:.1f} MB.\n"
        f"This is scaled up from {MACHINES} machines on simulated serial ports, to fill half of "
        "one core or half of the memory.\n"
        "Check that your cables and USB hubs carry the data too: `gearwarden doctor AGENT.toml`."
    )
    return 0
