"""What a model learned, in lines for a person."""

from gearwarden.models.baseline import Baseline
from gearwarden.models.model import Model
from gearwarden.models.novelty import Novelty
from gearwarden.models.rise import DANGER_DB, WARNING_DB
from gearwarden.tools.training.dpca import describe_dpca
from gearwarden.tools.training.lstm import describe_lstm
from gearwarden.tools.training.novelty import BLOCKS, LIMIT_PERCENTILE
from gearwarden.tools.training.telemetry import describe_telemetry

_LISTED_CHANNELS = 6


def describe(model: Model) -> list[str]:
    summary = model.summary
    files = f"{summary['files']} file" + "s" * (summary["files"] != 1)
    if model.baseline and model.novelty:
        lines = [
            f"{model.machine.name}: {summary['seconds']:,.1f} s of signal in {files}, "
            f"{summary['windows']:,} windows of {model.machine.window_seconds():.3g} s "
            f"at {model.sample_rate:g} Hz.",
            *_regimes(model, model.baseline),
            f"Alarm: {summary['bands']} bands and {summary['gear_lines']} gear lines on each "
            f"channel; warning at {WARNING_DB:g} dB over the healthy range, danger at "
            f"{DANGER_DB:g} dB.",
            *_scorers(model, model.novelty),
        ]
    else:
        lines = [f"{model.machine.name}: {summary['rows']:,} rows in {files}."]
    if model.lstm:
        lines += describe_lstm(model.lstm)
    if model.telemetry:
        lines += describe_telemetry(model.telemetry)
    return lines + [f"Note: {note}" for note in summary["notes"]]


def _regimes(model: Model, baseline: Baseline) -> list[str]:
    machine = model.machine
    channels = [machine.channels[i] for i in machine.indices("waveform")][:_LISTED_CHANNELS]
    total = sum(regime.steps for regime in baseline.regimes)
    lines = []
    for i, regime in enumerate(baseline.regimes):
        state = "stopped" if regime.stopped else "running"
        if regime.rpm:
            state += f" at {regime.rpm:.0f} rpm"
        if regime.load_range and not regime.stopped:
            state += ", load {:.3g} to {:.3g}".format(*regime.load_range)
        levels = ", ".join(
            f"{channel.name} {10 ** (level / 20):.3g} {channel.unit}".rstrip()
            for channel, level in zip(channels, baseline.typical[i, :, 0], strict=False)
        )
        lines.append(f"Regime {i}: {state}, {regime.steps / total:.0%} of the data; RMS {levels}.")
    return lines


def _scorers(model: Model, novelty: Novelty) -> list[str]:
    return [
        f"Scorers: {len(model.features)} features from {model.summary['scorer_rows']:,} windows. "
        f"Limits at the {LIMIT_PERCENTILE}th percentile of {BLOCKS} held-out time blocks: "
        f"one-class SVM {novelty.osvm_limit:.3g}, isolation forest {novelty.forest_limit:.3g}.",
        *describe_dpca(novelty.dpca),
    ]
