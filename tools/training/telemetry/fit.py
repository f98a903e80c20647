"""Train on a machine's slow channels, with no labels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gearwarden.models.arrays import Float64s, Int64s
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import Channel, Machine
from gearwarden.models.machine.telemetry_settings import TelemetrySettings
from gearwarden.models.telemetry.fusion import Classifier, Gate
from gearwarden.models.telemetry.model import Overview, TelemetryModel
from gearwarden.models.telemetry.quantities import quantities
from gearwarden.tools.training.scorers.dpca import fit_dpca
from gearwarden.tools.training.scorers.dpca_selection import principal_axes
from gearwarden.tools.training.scorers.repeatability import blurred, slow_repeatability
from gearwarden.tools.training.telemetry import labels
from gearwarden.tools.training.telemetry.clusters import Clustering, clearest, clusterings, sample
from gearwarden.tools.training.telemetry.ranges import fit_ranges
from gearwarden.tools.training.telemetry.selection import (
    require_enough,
    select_rows,
    without_faults,
)
from gearwarden.tools.training.telemetry.tables import hold_last
from gearwarden.tools.training.telemetry.warming import still_warming

DPCA_SCORES = ("t2", "spe", "ewma", "cusum")
MAX_CLASSIFIED_ROWS = 5000
MAX_VIEWED_ROWS = 600


def fit_telemetry(
    machine: Machine,
    rows: Float64s,
    runs: NDArray[np.integer[Any]] | None = None,
    times: Float64s | None = None,
) -> TelemetryModel:
    """Rows are in time order, stops included, with NaN for a missing value.

    `runs` changes where a row does not follow from the last; `times` are in seconds.
    """
    settings = machine.telemetry
    channels = [machine.channels[i] for i in machine.slow_indices()]
    kinds = quantities(channels, settings)
    paper = settings.method == "paper"
    selection = select_rows(machine, rows, times, settings)
    rows, used = selection.rows, selection.used.copy()
    filled = hold_last(rows[used])
    with_dpca = machine.kind == "telemetry" and not set(DPCA_SCORES).isdisjoint(
        machine.alarm.scorers
    )
    blur = slow_repeatability(filled, channels, kinds) * (with_dpca and not paper)
    scaling = labels.Scaling.of(filled)
    scaling = labels.Scaling(scaling.mean, np.hypot(scaling.deviation, blur))
    z = scaling.z(filled)
    found = clusterings(z)
    if not found and (paper or settings.contains_failure):
        raise InputError("every training row is the same, so no cluster can be the failure")
    clustering = clearest(found) if found else Clustering(z[:1], 0.0, 0.0)
    clusters = clustering.assign(z)
    failing, gate, classifier, summary = _label(z, clustering, channels, scaling, settings)
    summary |= {
        "method": settings.method,
        "rows": len(filled),
        "left_out": len(rows) - len(filled),
        "clusters": np.bincount(clusters, minlength=len(failing)).tolist(),
        "elbow": [[len(one.centres), one.squares, one.silhouette] for one in found],
    }
    envelope = None
    warnings: list[str] = []
    used[used] = failing[clusters] == 0
    if selection.stop is None:
        few = filled[sample(len(filled), MAX_CLASSIFIED_ROWS)]
        summary["agreement"] = labels.cross_validate(few, channels)
    else:
        if failing.any():
            require_enough(rows[used], channels, " outside the failure cluster")
        used, warnings = without_faults(rows, used, channels, settings)
        if failing.any() and not settings.contains_failure:
            warnings.append(
                f"The training rows seem to hold a fault: {failing[clusters].sum():,} of them are "
                "past a channel's low or high. They were not learned as normal. Check the machine."
            )
        summary |= {"rows": int(used.sum()), "left_out": int(np.sum(~used))}
        warm, notes = still_warming(hold_last(rows[used]), channels, kinds, settings)
        summary["notes"] += notes
        envelope, summary["regimes"] = fit_ranges(
            rows[used], channels, kinds, selection.stop, warm, settings
        )

    dpca = None
    if with_dpca:
        breaks = ~used if runs is None else ~used | (np.diff(runs, prepend=runs[0]) != 0)
        names = [channel.name for channel in channels]
        sound = blurred(hold_last(rows[used]), blur)
        dpca = fit_dpca(scaling.z(sound), np.cumsum(breaks)[used], names, machine.dpca)
    return TelemetryModel(
        settings=settings,
        mean=scaling.mean,
        deviation=scaling.deviation,
        intervals=selection.intervals,
        noisy=selection.noisy(kinds),
        envelope=envelope,
        gate=gate if paper else None,
        classifier=classifier,
        dpca=dpca,
        overview=_overview(z, clusters),
        summary=summary,
        warnings=(*warnings, *selection.warnings),
        longest_stop_seconds=selection.longest_stop,
    )


def _label(
    z: Float64s,
    clustering: Clustering,
    channels: list[Channel],
    scaling: labels.Scaling,
    settings: TelemetrySettings,
) -> tuple[Int64s, Gate | None, Classifier | None, dict[str, Any]]:
    """Decide which clusters are failures, if any, and learn to recognise them.

    The paper always takes the riskiest. The default needs the user's word or a safety limit,
    since the clusters of a healthy machine are its regimes.
    """
    weights = labels.risk_weights(channels, scaling)
    risks = clustering.centres @ weights
    clusters = clustering.assign(z)
    notes = []
    if settings.method == "paper" or settings.contains_failure:
        failing = np.arange(len(risks)) == risks.argmax()
    else:
        centres = clustering.centres * scaling.deviation + scaling.mean
        lows = [-np.inf if one.low is None else one.low for one in channels]
        highs = [np.inf if one.high is None else one.high for one in channels]
        failing = np.asarray(((centres < lows) | (centres > highs)).any(axis=1))
        if failing[clusters].mean() >= 0.5:
            notes.append("most training rows are past a channel's low or high; check the limits")
            failing[:] = False
    summary: dict[str, Any] = {"failure_clusters": np.flatnonzero(failing).tolist(), "notes": notes}
    flags = failing.astype(np.int64)
    if not failing.any():
        return flags, None, None, summary

    # Each cluster's first row joins the sample, so that none comes up empty.
    few = np.union1d(sample(len(z), MAX_CLASSIFIED_ROWS), np.unique(clusters, return_index=True)[1])
    gate = labels.fit_gate(z[few], settings.gate_quantile)
    spearman = labels.risk_agreement(risks, clusters[few], gate.forest.score(z[few]))
    if spearman <= 0:
        doubt = (
            "the Spearman check failed: the riskier clusters are not the more unusual ones, so "
            "the one taken for a failure may be a healthy regime; check each channel's low and high"
        )
        if settings.contains_failure:
            raise InputError(f"[telemetry] contains_failure: {doubt}")
        notes.append(doubt)
    summary |= {"risk_weights": weights.tolist(), "risks": risks.tolist(), "spearman": spearman}
    return flags, gate, labels.fit_classifier(z[few], clusters[few], flags), summary


def _overview(z: Float64s, clusters: Int64s) -> Overview:
    axes = np.vstack([principal_axes(z)[1], np.zeros(z.shape[1])])[:2]
    few = sample(len(z), MAX_VIEWED_ROWS)
    return Overview(correlations=z.T @ z / len(z), view=z[few] @ axes.T, clusters=clusters[few])
