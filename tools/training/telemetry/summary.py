"""What a telemetry model learned, in lines for a person."""

from gearwarden.models.machine.description import Channel, Machine
from gearwarden.models.telemetry.channel_range import ChannelRange
from gearwarden.models.telemetry.model import TelemetryModel
from gearwarden.models.telemetry.quantities import Quantity, quantities
from gearwarden.models.telemetry.ranges import Ranges

AMPLE_ROWS = 300


def describe_telemetry(model: TelemetryModel, machine: Machine, verbose: bool = False) -> list[str]:
    """Without `model.warnings`, which belong before everything else, and without DPCA."""
    channels = [machine.channels[i] for i in machine.slow_indices()]
    kinds = quantities(channels, model.settings)
    facts = model.summary
    why = "incomplete" if model.gate else "stopped, starting or unfit"
    left_out = f"; {facts['left_out']:,} were left out as {why}" if facts["left_out"] else ""
    lines = [f"Learned the slow channels from {facts['rows']:,} rows{left_out}."]
    ranges = model.channel_ranges(machine)
    lines += [
        _channel(channel, kind, ranges[channel.name])
        for channel, kind in zip(channels, kinds, strict=True)
        if channel.name in ranges
    ]
    if model.envelope and machine.kind == "telemetry":
        lines += [*_duties(model.envelope, channels, facts["regimes"])]
        lines += [_stops(model.envelope, channels, kinds), *_to_record(model, kinds)]
    if model.classifier:
        sizes = facts["clusters"]
        failing = sum(sizes[one] for one in facts["failure_clusters"])
        lines.append(
            f"K = {len(sizes)} clusters ({', '.join(map(str, sizes))} rows); {failing} rows are "
            "taken for a failure."
        )
    if verbose:
        lines += _statistics(model)
    return lines + [f"Note: {note}." for note in facts["notes"]]


def _channel(channel: Channel, kind: Quantity, found: ChannelRange) -> str:
    sides = ("below", found.warning_low), ("above", found.warning_high)
    warns = " or ".join(f"{side} {edge:.4g}" for side, edge in sides if edge is not None)
    usual = f"{found.trained_low:.4g} to {found.trained_high:.4g} {channel.unit}".rstrip()
    return f"  {channel.name} ({kind}): {usual}; {f'warns {warns}' if warns else 'never warns'}"


def _duties(ranges: Ranges, channels: list[Channel], counts: list[int]) -> list[str]:
    if len(counts) == 1:
        return []
    channel = channels[ranges.regime_channels[0]]
    duties = "; ".join(
        f"{low:.3g} to {high:.3g} {channel.unit}".rstrip() + f" ({count:,} rows)"
        for (low, high), count in zip(ranges.regime_ranges[:, :, 0], counts, strict=True)
    )
    return [f"It knows {len(counts)} duties, with {channel.name} at {duties}."]


def _stops(ranges: Ranges, channels: list[Channel], kinds: list[Quantity]) -> str:
    stop = ranges.stop
    if "run" in kinds:
        return f"It counts as stopped while {channels[kinds.index('run')].name} is 0."
    if len(stop.channels) < stop.needed:
        return 'No channel shows a stop. If the machine ever stops, add one with role = "run".'
    levels = ", ".join(
        f"{channels[j].name} is under {below:.2g} {channels[j].unit}".rstrip()
        for j, below in zip(stop.channels, stop.below, strict=True)
    )
    some = f"{stop.needed} of these hold: " if len(stop.channels) > 1 else ""
    return f"It counts as stopped while {some}{levels}."


def _to_record(model: TelemetryModel, kinds: list[Quantity]) -> list[str]:
    if min(model.summary["regimes"]) >= AMPLE_ROWS:
        return []
    day = ", over a whole day" if "temperature" in kinds and "ambient" not in kinds else ""
    return [f"To record next: at least {AMPLE_ROWS} rows of running at each usual load{day}."]


def _statistics(model: TelemetryModel) -> list[str]:
    facts, lines = model.summary, []
    if model.classifier:
        lines.append(f"Spearman check of risk against isolation: {facts['spearman']:+.2f}.")
    if model.gate:
        forest, svm = facts["agreement"]["forest"], facts["agreement"]["svm"]
        lines += [
            f"Isolation gate: {model.gate.threshold:.3f}.",
            "Agreement with its own pseudo-labels, which is not accuracy (five-fold F1, working "
            f"and failure): random forest {forest['working']:.3f} and {forest['failure']:.3f}, "
            f"SVM {svm['working']:.3f} and {svm['failure']:.3f}.",
        ]
    return lines
