"""What a model learned, in lines for a person."""

from gearwarden.models.bundle.model import Model
from gearwarden.models.decision.policy import POLICY
from gearwarden.models.machine.description import Machine
from gearwarden.models.scorers.dpca import Dpca
from gearwarden.models.scorers.novelty import BLOCKS, LIMIT_PERCENTILE, Novelty
from gearwarden.models.vibration.baseline import Baseline
from gearwarden.tools.training.current import describe_current
from gearwarden.tools.training.lstm.fit import describe_lstm
from gearwarden.tools.training.telemetry.summary import describe_telemetry

_LISTED_CHANNELS = 6
_LISTED_REGIMES = 8
_NEAR = 1.1  # as a ratio of speeds


def describe(model: Model, verbose: bool = False) -> list[str]:
    """Warnings first, then what was learned, what is covered, and what to record next."""
    summary, machine = model.summary, model.machine
    files = f"{summary['files']} file" + "s" * (summary["files"] != 1)
    lines = [f"Warning: {warning}" for warning in warnings(model)]
    lines += [f"Caution: {caution}" for caution in summary.get("cautions", ())]
    if model.baseline and model.novelty:
        lines += [
            f"{machine.name}: learned from {summary['seconds']:,.1f} s of signal in {files}, at "
            f"{model.sample_rate:g} Hz.",
            *_regimes(model, model.baseline, verbose),
            *describe_current(model),
            _covered(machine, model.baseline),
            f"Record next: {_to_record(machine, model.baseline)}",
            *(_scorers(model, model.novelty) if verbose else ()),
        ]
    else:
        lines.append(f"{machine.name}: {summary['rows']:,} rows in {files}.")
    if model.lstm:
        lines += describe_lstm(model.lstm)
    if model.telemetry:
        lines += describe_telemetry(model.telemetry, machine, verbose)
        if verbose and model.telemetry.dpca:
            lines += describe_dpca(model.telemetry.dpca)
    return lines + [f"Note: {note}" for note in summary["notes"]]


def warnings(model: Model) -> list[str]:
    """Signs that the recordings were not of a healthy machine."""
    defects = model.baseline.defects if model.baseline else ()
    return [
        *(
            f"these recordings are not healthy. {defect} A model trained on them takes that for "
            "normal until it gets worse. Check with `gearwarden inspect`, repair, and train again."
            for defect in defects
        ),
        *(model.telemetry.warnings if model.telemetry else ()),
    ]


def _regimes(model: Model, baseline: Baseline, verbose: bool) -> list[str]:
    machine = model.machine
    channels = [machine.channels[i] for i in machine.indices("waveform")][:_LISTED_CHANNELS]
    total = sum(regime.steps for regime in baseline.regimes)
    lines = []
    for i, regime in enumerate(baseline.regimes):
        state = "stopped" if regime.stopped else "running"
        if not regime.stopped:
            state += f" at {regime.rpm:.0f} rpm" if regime.rpm else ", speed not confirmed"
        if regime.load_range and not regime.stopped:
            state += ", load {:.3g} to {:.3g}".format(*regime.load_range)
        levels = ", ".join(
            f"{channel.name} {10 ** (level / 20):.3g} {channel.unit}".rstrip()
            for channel, level in zip(channels, baseline.typical[i, :, 0], strict=False)
        )
        lines.append(f"Regime {i}: {state}, {regime.steps / total:.0%} of the data; RMS {levels}.")
    if len(lines) > _LISTED_REGIMES and not verbose:
        return [f"It found {len(lines)} regimes, which --verbose lists."]
    return lines


def _covered(machine: Machine, baseline: Baseline) -> str:
    running = [baseline.regimes[i] for i in baseline.running()]
    speeds = [regime.rpm for regime in running if regime.rpm]
    loads = [end for regime in running for end in regime.load_range or ()]
    covered = ["the running that was recorded"]
    if speeds:
        low, high = min(speeds), max(speeds)
        covered = [f"{low:.0f} to {high:.0f} rpm" if high > _NEAR * low else f"{low:.0f} rpm"]
    if loads:
        covered.append(f"loads from {min(loads):.3g} to {max(loads):.3g}")
    return f"Covered: {', '.join(covered)}. Elsewhere only damage and large rises raise an alarm."


def _to_record(machine: Machine, baseline: Baseline) -> str:
    speeds = [regime.rpm for regime in baseline.regimes if regime.rpm]
    wanted = []
    if machine.rpm_range and speeds:
        low, high = machine.rpm_range
        ends = [low] * (min(speeds) > _NEAR * low) + [high] * (high > _NEAR * max(speeds))
        wanted += [f"running at {rpm:g} rpm" for rpm in ends]
    if not any(regime.stopped for regime in baseline.regimes) and not baseline.flat_at_rest:
        wanted.append("a stop, with the machines around it running")
    wanted.append("any heavier or lighter load")
    return f"{'; '.join(wanted)}. Add them with --extend."


def _scorers(model: Model, novelty: Novelty) -> list[str]:
    return [
        f"Alarm: {model.summary['bands']} bands and {model.summary['gear_lines']} gear lines on "
        f"each channel, in windows of {model.machine.window_seconds():.3g} s; the score "
        f"`rise` warns at {POLICY.warning_db:g} dB.",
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
