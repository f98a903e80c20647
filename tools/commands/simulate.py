"""`gearwarden simulate`: write a simulated recording, or play one into a pseudo-terminal."""

import argparse
import math
import signal
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from gearwarden.models.errors import InputError

if TYPE_CHECKING:
    from gearwarden.models.arrays import Floats
    from gearwarden.models.machine.description import Machine
    from gearwarden.tools.simulator.schedule import Fault
    from gearwarden.tools.simulator.simulator import Simulator

FILE_SECONDS, SNAPSHOT_SECONDS, TELEMETRY_SECONDS = 60.0, 2.0, 4 * 3600.0
ENDLESS_DUTY_SECONDS = 365 * 86400.0
MAX_WANDER = MAX_BELT_SLIP = 0.2
MAX_DUTY_CHANGES = 200_000
FAULT_NUMBERS = ("severity", "onset", "growth", "repaired")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Faults: outer_race, inner_race, rolling_element, cage, gear_local, gear_distributed, "
        "unbalance, misalignment, looseness, vane_pass, cavitation, belt, electrical, rotor_bar, "
        "stator_winding, overheating. Their keys: part, wheel (driving, driven, sun, planet or "
        "ring), severity (0.1 slight, 1 near failure), and onset, growth and repaired in "
        "seconds. Example: --fault gear_local,part=stage1,severity=0.6,onset=20"
    )
    parser.add_argument("machine", type=Path, metavar="MACHINE.toml")
    where = parser.add_mutually_exclusive_group(required=True).add_argument
    where("-o", "--output", type=Path, help="a .wav or .csv file; with --every, a folder")
    where("--pty", type=Path, metavar="PATH", help="play into a serial port made at this path")

    add = parser.add_argument_group("what happens").add_argument
    add("--seconds", type=_positive, help="default: 60; snapshot 2; telemetry 4 h; port endless")
    add("--fault", action="append", default=[], metavar="KIND[,KEY=VALUE...]")
    add("--rpm", type=_not_negative, help="a steady speed (default: the machine's highest)")
    add("--load", type=_not_negative, help="a steady load as a share of rated (default: 1)")
    add("--schedule", type=Path, metavar="FILE.toml", help="speeds, loads, knocks and faults")
    add("--duty", type=_positive, metavar="SECONDS", help="random plant duty, changing this often")
    add(
        "--neighbour", type=_positive, metavar="RPM", help="a machine nearby; with --duty, at times"
    )
    add("--standby", action="store_true", help="with --duty: mostly stopped while that one runs")
    add("--seed", type=_whole, default=0, help="another run of the same machine")
    add("--build", type=_whole, default=0, help="another machine of the same type")
    add("--rate", type=_positive, help="samples a second (default: the machine's)")
    add("--wander", type=_not_negative, default=0.001, help="of the speed (default: 0.001)")
    add("--noise", type=_not_negative, default=1.0, help="a factor on the sensors' noise")
    add("--rated-torque", type=_positive, default=500.0, metavar="NM", help="default: 500")
    add("--belt-slip", type=_not_negative, default=0.015, metavar="SHARE", help="default: 0.015")
    add("--carrier", type=_positive, metavar="HZ", help="feed the motor from such an inverter")

    add = parser.add_argument_group("files").add_argument
    add("--overwrite", action="store_true", help="replace a recording of that name")
    add("--every", type=_positive, metavar="SECONDS", help="write snapshots this far apart")
    add("--snapshots", type=_whole, default=100, metavar="N", help="how many (default: 100)")
    add("--csv", action="store_true", help="snapshots as CSV, not WAV")
    add("--start", type=_moment, metavar="TIME", help="ISO 8601; UTC unless it says otherwise")

    add = parser.add_argument_group("serial port").add_argument
    add("--play", type=Path, nargs="+", metavar="RECORDING", help="in place of a simulation")
    add("--frames", action="store_true", help="send binary frames, not text lines")
    add("--speed", type=_positive, default=1.0, help="times faster than real time")


def run(args: argparse.Namespace) -> int:
    from gearwarden.models.machine.description import MAX_SAMPLE_RATE, load_machine

    machine = load_machine(args.machine)
    if args.rate and args.rate > MAX_SAMPLE_RATE:
        raise InputError(f"--rate is at most {MAX_SAMPLE_RATE:,.0f}")
    if args.wander > MAX_WANDER:
        raise InputError(f"--wander is a share of the speed, at most {MAX_WANDER}")
    if args.belt_slip > MAX_BELT_SLIP:
        raise InputError(f"--belt-slip is a share of the speed, at most {MAX_BELT_SLIP}")
    if args.standby and not args.duty:
        raise InputError("--standby needs --duty")
    if args.pty:
        _play(args, machine)
    elif args.play or args.frames:
        raise InputError("--play and --frames need --pty")
    else:
        _write(args, machine)
    return 0


def _write(args: argparse.Namespace, machine: "Machine") -> None:
    from gearwarden.tools.outputs import check_output
    from gearwarden.tools.progress import progress
    from gearwarden.tools.simulator.files import write_recording, write_snapshots

    if not args.every:
        check_output(args.output, [args.machine, args.schedule], overwrite=args.overwrite)
    telemetry = machine.kind == "telemetry"
    usual = SNAPSHOT_SECONDS if args.every else TELEMETRY_SECONDS if telemetry else FILE_SECONDS
    seconds, count = args.seconds or usual, args.snapshots if args.every else 1
    simulator = _simulator(args, machine, count * (args.every or seconds))
    with progress("simulating", count * seconds, unit="s", unit_scale=True) as bar:
        if args.every:
            suffix = ".csv" if args.csv or telemetry else ".wav"
            write_snapshots(
                simulator, args.output, count, seconds, args.every, args.start, suffix, bar.update
            )
        else:
            write_recording(simulator, args.output, seconds, args.start, bar.update)
    what = f"{count} snapshots of {seconds:g} s" if args.every else f"{seconds:g} s"
    print(f"{args.output}: {what} of simulated {machine.name} at {simulator.rate:g} Hz")


def _play(args: argparse.Namespace, machine: "Machine") -> None:
    from gearwarden.tools.simulator.player import PtyPlayer

    blocks: Iterator[Floats | None]
    if args.play:
        rate, blocks = _recorded(args, machine)
    else:
        simulator = _simulator(args, machine, args.seconds or ENDLESS_DUTY_SECONDS)
        rate, blocks = simulator.rate, simulator.blocks(args.seconds or math.inf)
    names = [channel.name for channel in machine.channels]
    units = [channel.unit for channel in machine.channels]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the link is removed
    wire: Literal["frames", "text"] = "frames" if args.frames else "text"
    with PtyPlayer(blocks, names, units, rate, wire=wire, speed=args.speed, link=args.pty) as port:
        source = "serial-binary" if args.frames else "serial-text"
        print(f"{port.port}: {source} at {rate:g} Hz; plays once it is opened", flush=True)
        port.wait()
    print(f"{port.port}: sent {port.samples_sent:,} samples")


def _recorded(
    args: argparse.Namespace, machine: "Machine"
) -> tuple[float, Iterator["Floats | None"]]:
    from gearwarden.tools.recordings.stream import list_recordings, open_recording

    if args.fault or args.schedule or args.duty or args.seconds:
        raise InputError("--play sends recordings as they are: no --fault, --seconds or schedule")
    paths = list_recordings(args.play)
    rate = open_recording(paths[0], machine, args.rate).sample_rate

    def blocks() -> Iterator["Floats | None"]:
        for path in paths:
            for block in open_recording(path, machine, rate).blocks():
                if block.gap:
                    yield None
                yield block.samples
            yield None

    return rate or args.rate or machine.sample_rate or 1.0, blocks()


def _simulator(args: argparse.Namespace, machine: "Machine", seconds: float) -> "Simulator":
    from msgspec.structs import replace

    from gearwarden.models.toml_file import load_toml
    from gearwarden.tools.simulator.schedule import (
        MAX_SHARE,
        Neighbour,
        Point,
        Schedule,
        duty_speeds,
        plant_duty,
    )
    from gearwarden.tools.simulator.simulator import Simulator

    steady = args.rpm is not None or args.load is not None
    if steady + bool(args.schedule) + bool(args.duty) > 1:
        raise InputError("give only one of --schedule, --duty, and a steady --rpm or --load")
    neighbour = Neighbour(args.neighbour) if args.neighbour else None
    if args.schedule:
        schedule = load_toml(args.schedule, Schedule)
    elif args.duty:
        schedule = plant_duty(
            min(seconds, MAX_DUTY_CHANGES * args.duty),
            args.seed,
            hold=args.duty,
            speeds=duty_speeds(machine),
            neighbour=neighbour,
            standby=args.standby,
        )
    else:
        # A motor on the mains has one speed, so another is that of another slip or supply.
        direct = machine.motor and not machine.on_inverter()
        if args.rpm and (direct or not machine.speed_span()):
            machine = replace(machine, rpm=args.rpm, rpm_range=None)
        speed = 1.0 if args.rpm is None else args.rpm / max(machine.speed_span() or [1])
        load = 1.0 if args.load is None else args.load
        if max(speed, load) > MAX_SHARE:
            raise InputError(
                f"--load is a share of rated, such as 0.8; it and the speed may be {MAX_SHARE} "
                "times the machine's at most"
            )
        schedule = Schedule((Point(0.0, speed, load),))
    if neighbour and not args.duty:
        schedule = replace(schedule, neighbours=(*schedule.neighbours, neighbour))
    return Simulator(
        machine,
        replace(schedule, faults=(*schedule.faults, *map(_fault, args.fault))),
        rate=args.rate,
        seed=args.seed,
        build=args.build,
        wander=args.wander,
        noise=args.noise,
        rated_torque=args.rated_torque,
        belt_slip=args.belt_slip,
        carrier_hz=args.carrier,
    )


def _fault(text: str) -> "Fault":
    import msgspec

    from gearwarden.tools.simulator.schedule import FAULT_KINDS, Fault

    kind, *pairs = text.split(",")
    if kind not in FAULT_KINDS:
        raise InputError(f"--fault {text}: {kind!r} is not one of {', '.join(FAULT_KINDS)}")
    keys = {key.strip(): value for key, _, value in (pair.partition("=") for pair in pairs)}
    try:
        numbers = {key: float(keys[key]) for key in FAULT_NUMBERS if key in keys}
        return msgspec.convert({**keys, **numbers, "kind": kind}, Fault)
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(f"--fault {text}: {error}") from error


def _not_negative(text: str) -> float:
    try:
        if 0 <= float(text) <= 1e10:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 1e10")


def _positive(text: str) -> float:
    if not _not_negative(text):
        raise argparse.ArgumentTypeError("must be above 0")
    return float(text)


def _whole(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _moment(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not like 2025-03-01T08:00") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
