"""What a model learned, in lines for a person."""

from gearwarden.models.bundle.model import Model
from gearwarden.models.scorers.dpca import Dpca
from gearwarden.models.scorers.novelty import BLOCKS, LIMIT_PERCENTILE, Novelty
from gearwarden.models.telemetry.model import TelemetryModel
from gearwarden.models.vibration.baseline import Baseline
from gearwarden.models.vibration.rise import DANGER_DB, WARNING_DB
from gearwarden.tools.training.lstm.fit import describe_lstm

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


def describe_dpca(model: Dpca) -> list[str]:
    """What Phase I found, for a person."""
    facts = model.summary
    lines = [
        f"DPCA: {facts['lags']} lags and {facts['components']} components "
        f"({facts['explained']:.0%} of the variance) from {facts['rows']} rows, "
        f"{facts['outliers']} outliers left out",
        f"  of {model.width} features, {len(facts['not_normal'])} are not normal and "
        f"{len(facts['autocorrelated'])} are autocorrelated",
    ]
    for label, chart in (("T²", facts["t2"]), ("SPE", facts["spe"])):
        lines.append(
            f"  {label} limit {chart['limit']:.4g} (the formula's {chart['formula']:.4g} was "
            f"passed by {chart['over_formula']:.1%} of held-out rows)"
        )
    return lines


def describe_telemetry(model: TelemetryModel) -> list[str]:
    facts = model.summary
    lines = [
        f"Telemetry, {facts['method']} method: {facts['rows']} rows, and {facts['left_out']} left "
        f"out as {'incomplete' if model.gate else 'empty, stopped or starting'}"
    ]
    if model.envelope:
        lines.append(f"  rows in each regime: {_listed(facts['regimes'])}")
    for channel in facts.get("channels", ()):
        low, high = channel["trained"]
        sides = zip(("below", "above"), channel["warns"], strict=True)
        warns = " or ".join(f"{side} {edge:.4g}" for side, edge in sides if edge is not None)
        lines.append(
            f"  {channel['name']} ({channel['quantity']}): "
            f"{f'{low:.4g} to {high:.4g} ' + channel['unit']}".rstrip()
            + (f"; warns {warns}" if warns else "; never warns")
        )
    if model.classifier:
        sizes = facts["clusters"]
        failing = sum(sizes[one] for one in facts["failure_clusters"])
        lines.append(
            f"  K = {len(sizes)} clusters ({_listed(sizes)} rows); {failing} rows are taken for "
            f"a failure; Spearman check of risk against isolation {facts['spearman']:+.2f}"
        )
    if model.gate:
        forest, svm = facts["agreement"]["forest"], facts["agreement"]["svm"]
        lines += [
            f"  isolation gate {model.gate.threshold:.3f}",
            "  agreement with its own pseudo-labels, which is not accuracy (five-fold F1, working "
            f"and failure): random forest {forest['working']:.3f} and {forest['failure']:.3f}, "
            f"SVM {svm['working']:.3f} and {svm['failure']:.3f}",
        ]
    lines += [f"  note: {note}" for note in facts["notes"]]
    return lines + (describe_dpca(model.dpca) if model.dpca else [])


def _listed(counts: list[int]) -> str:
    return ", ".join(map(str, counts))
