"""Diagnosis of a recording of any length, a part at a time."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from msgspec import Struct, structs

from gearwarden.kernels.spectrum import welch
from gearwarden.kernels.windows import clipped_shares
from gearwarden.models.arrays import Floats
from gearwarden.models.diagnosis.diagnose import diagnose, wanted_seconds
from gearwarden.models.diagnosis.results import Diagnosis, Finding, SpeedSource, Stretch
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import Machine
from gearwarden.models.measure.shaft import ShaftMeter
from gearwarden.models.measure.velocity import VelocityMeter
from gearwarden.tools.recordings.history import read_history
from gearwarden.tools.recordings.stream import list_recordings, open_recording

PART_SECONDS = 12.0
MOST_PART_VALUES = 1 << 22
MOST_SNAPSHOTS = 16
MOST_BASELINE_PARTS = 20
MOST_NOTES = 8
VELOCITY_BIN_HZ = 1.0


class Sighting(Finding, frozen=True):
    """A finding at its strongest, and where in the recording it was made."""

    parts: int = 1
    first_seen: str = ""
    last_seen: str = ""


class Level(Struct, frozen=True):
    """One channel, in the part where it is highest."""

    channel: str
    unit: str
    rms: float
    velocity_mm_s: float | None
    velocity_band_hz: tuple[float, float] | None
    zone: str | None


class Inspection(Struct, frozen=True):
    machine: str
    recording: str
    seconds: float
    sample_rate: float
    parts: int
    rpm: float | None  # None unless a sensor or the signal confirms it
    speed_from: SpeedSource
    examined: bool
    findings: list[Sighting]
    unclear: list[str]
    limits: list[str]
    levels: list[Level]
    # These three are of the part with the strongest finding, or else the last.
    detailed_part: str
    strengths: dict[str, float]
    metrics: dict[str, float]


@dataclass
class Part:
    place: str
    stretches: list[Stretch] = field(default_factory=list)

    def length(self) -> int:
        return sum(stretch.samples.shape[1] for stretch in self.stretches)


def recording_rate(machine: Machine, recording: Path) -> float:
    """The first file's; any other file is brought to it."""
    rate = open_recording(list_recordings([recording])[0], machine).sample_rate
    if rate is None:
        raise InputError(f"{machine.name!r} is a telemetry machine, and diagnosis needs waveforms")
    return rate


def healthy_metrics(machine: Machine, recording: Path, rate: float) -> dict[str, float]:
    values = defaultdict(list)
    for _, part in zip(range(MOST_BASELINE_PARTS), _parts(machine, recording, rate), strict=False):
        for name, value in diagnose(machine, part.stretches, rate).metrics.items():
            values[name].append(value)
    if not values:
        raise InputError(f"{recording}: is too short, or its speed unknown, to be a baseline")
    return {name: float(np.median(each)) for name, each in values.items()}


def inspect_recording(
    machine: Machine, recording: Path, rate: float, baseline: Mapping[str, float] | None = None
) -> tuple[Inspection, Part]:
    """The verdict, and the part of the recording that its details describe."""
    sightings: dict[str, Sighting] = {}
    unclear: dict[str, str] = {}
    faults: set[str] = set()
    levels: dict[str, Level] = {}
    count = samples = 0
    shown: tuple[tuple[bool, bool, float], Part, Diagnosis] | None = None
    for part in _parts(machine, recording, rate):
        diagnosis = diagnose(machine, part.stretches, rate, baseline)
        count, samples = count + 1, samples + part.length()
        for finding in diagnosis.findings:
            sightings[finding.key] = _seen_again(sightings.get(finding.key), finding, part.place)
        for sentence in diagnosis.unclear:
            # Sentences that differ only in their figures say the same.
            unclear["".join(filter(str.isalpha, sentence))] = sentence
        _measure(machine, part, rate, levels, faults)
        strongest = max((finding.strength for finding in diagnosis.findings), default=-1.0)
        rank = diagnosis.examined, bool(diagnosis.findings and diagnosis.rpm), strongest
        if shown is None or rank >= shown[0]:
            shown = rank, part, diagnosis
    assert shown  # a recording without samples is refused when it is read

    # Damage does not heal: what one early part alone shows, in a long recording, is in doubt.
    doubtful = [
        sighting
        for sighting in sightings.values()
        if sighting.parts == 1 and count > 2 and sighting.last_seen != part.place
    ]
    doubts = [f"Seen once only, at {s.first_seen}: {s.message}" for s in doubtful]
    findings = [sighting for sighting in sightings.values() if sighting not in doubtful]
    doubts += unclear.values()
    _, part, diagnosis = shown
    inspection = Inspection(
        machine.name,
        str(recording),
        samples / rate,
        rate,
        count,
        diagnosis.rpm,
        diagnosis.speed_from,
        diagnosis.examined,
        sorted(findings, key=lambda sighting: -sighting.strength),
        doubts[:MOST_NOTES],
        [*sorted(faults), *diagnosis.limits],
        list(levels.values()),
        part.place,
        diagnosis.strengths,
        diagnosis.metrics,
    )
    return inspection, part


def _seen_again(before: Sighting | None, finding: Finding, place: str) -> Sighting:
    # A part that could be told once stays told, though other parts lack the speed for it.
    strongest = max(before or finding, finding, key=lambda f: (f.fault != "bearing", f.strength))
    return structs.replace(
        Sighting(**structs.asdict(strongest)),
        parts=before.parts + 1 if before else 1,
        first_seen=before.first_seen if before else place,
        last_seen=place,
    )


def _measure(
    machine: Machine, part: Part, rate: float, levels: dict[str, Level], faults: set[str]
) -> None:
    samples = max((stretch.samples for stretch in part.stretches), key=np.size)
    segment = min(samples.shape[1], 1 << max(4, math.ceil(math.log2(rate / VELOCITY_BIN_HZ))))
    meter = VelocityMeter(machine, rate, rate / segment, segment // 2 + 1)
    velocities = meter.rms(welch(samples, rate, segment)).tolist()
    channels = [machine.channels[i] for i in machine.indices("waveform")]
    for channel, row, mm_s in zip(channels, samples, velocities, strict=True):
        if not np.isfinite(row).all():
            faults.add(f"Channel {channel.name} was left out wherever it has missing values.")
        elif row.min() == row.max():
            faults.add(f"Channel {channel.name} is a flat line: check the sensor and its cable.")
        else:
            if clipped_shares(np.ascontiguousarray(row[None], np.float32))[0]:
                faults.add(
                    f"Channel {channel.name} is clipping, so its true levels are higher and its "
                    "findings are in doubt. Widen the sensor's range."
                )
            if machine.limits or channel.high is not None or channel.low is not None:
                faults.add("The machine file's own limits are not checked here; `score` does that.")
            known = math.isfinite(mm_s) and meter.low_hz < meter.high_hz
            level = Level(
                channel.name,
                channel.unit,
                float(row.std(dtype=np.float64)),
                mm_s if known else None,
                (meter.low_hz, meter.high_hz) if known else None,
                meter.zone(mm_s),
            )
            levels[channel.name] = max(level, levels.get(channel.name, level), key=_severity)


def _severity(level: Level) -> tuple[float, float]:
    return level.velocity_mm_s or 0.0, level.rms


def _parts(machine: Machine, recording: Path, rate: float) -> Iterator[Part]:
    """Groups of snapshots, or lengths of a long signal, that fit in a few dozen megabytes."""
    seconds = max(PART_SECONDS, wanted_seconds(machine, None))
    length = max(2, min(int(seconds * rate), MOST_PART_VALUES // len(machine.channels)))
    shaft, waveforms = ShaftMeter(machine, rate), machine.indices("waveform")
    sensors = machine.indices("tacho") or machine.indices("speed")
    part = None
    for place, block in _unbroken(machine, recording, rate, length):
        if part and (len(part.stretches) >= MOST_SNAPSHOTS or 2 * part.length() >= length):
            yield part
            part = None
        part = part or Part(place)
        turns = shaft.turns(block[:, sensors[0]].astype(np.float64)) if sensors else None
        signal = block.T[waveforms]
        with np.errstate(invalid="ignore", over="ignore"):
            # A large offset would use up single precision.
            signal = np.ascontiguousarray(signal - signal[:, :1], np.float32)
        part.stretches.append(Stretch(signal, None, turns))
    if part:
        yield part


def _unbroken(
    machine: Machine, recording: Path, rate: float, length: int
) -> Iterator[tuple[str, Floats]]:
    """Blocks of up to 1.5 times `length` samples, so that no short tail is left over."""
    held: list[Floats] = []
    name, position, count = "", 0, 0
    for path, first, chunk in read_history(machine, rate, [recording], "inspecting"):
        if held and (first or chunk.gap):
            yield _place(name, position / rate), np.concatenate(held)
            held, position, count = [], position + count, 0
        if first:
            name, position = path.name, 0
        held.append(chunk.samples)
        count += len(chunk.samples)
        while count >= 1.5 * length:
            joined = held[0] if len(held) == 1 else np.concatenate(held)
            yield _place(name, position / rate), joined[:length]
            held, position, count = [joined[length:]], position + length, count - length
    if held:
        yield _place(name, position / rate), np.concatenate(held)


def _place(name: str, seconds: float) -> str:
    return f"{name}, {seconds:.0f} s" if seconds else name
