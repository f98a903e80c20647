"""An evaluation as tables of text, for the terminal and for the page."""

import math
from dataclasses import dataclass

from gearwarden.tools.analysis.evaluation import ALARM, Assessment, Evaluation, Performance

NONE = "-"
_RATES = ["out of control", "ARL", "SDRL"]
_DELAYS = ["detected", "median delay", "IQR"]


@dataclass(frozen=True)
class TextTable:
    key: str
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""

    def lines(self) -> list[str]:
        table = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        body = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in table
        ]
        return [self.title, *(f"  {line}" for line in (*body, self.note) if line)]


def tables(result: Evaluation, noun: str) -> list[TextTable]:
    """`noun` is "windows" or "rows". A table with nothing to show is left out."""
    scores = result.scores.items()
    several_levels = any(len(one.levels) > 1 for _, one in scores)
    made = [
        TextTable(
            "healthy",
            "Healthy",
            ["score", "limit", noun, *_RATES],
            [
                [name, _limit(name, one), f"{one.healthy.windows:,}", *_rates(one.healthy)]
                for name, one in scores
                if one.healthy
            ],
            f"ARL and SDRL: the mean and deviation of the number of {noun} until a signal. "
            f"'{ALARM}' is the default alarm's condition.",
        ),
        TextTable(
            "faulty",
            "Faulty",
            ["score", "level", noun, *_RATES, *_DELAYS],
            [
                [name, str(number), f"{level.windows:,}", *_rates(level), *_delays(level)]
                for name, one in scores
                for number, level in enumerate(one.levels, 1)
            ],
            f"Delay: {noun} from the onset to the first signal. A miss counts as the longest.",
        ),
        TextTable(
            "severity",
            "Highest score against severity",
            ["score", "Spearman", "95% interval"],
            [
                [name, *_correlation(one)]
                for name, one in scores
                if several_levels and name != ALARM
            ],
            "An interval needs six faulty recordings.",
        ),
        TextTable(
            "confusion",
            f"Confusion matrices, in {noun}",
            ["score", "faulty: signal", "faulty: quiet", "healthy: signal", "healthy: quiet", "F1"],
            [[name, *_confusion(one)] for name, one in scores if one.healthy and one.faulty],
        ),
        TextTable(
            "variants",
            "PCA against DPCA",
            ["model", "lags", "components", "healthy out", "ARL0", "SDRL0", "faulty out", *_DELAYS],
            [
                [
                    f"{variant.name} {name}" + " (in use)" * variant.in_use,
                    str(variant.lags),
                    str(variant.components),
                    *_rates(one.healthy),
                    _rates(one.faulty)[0],
                    *_delays(one.faulty),
                ]
                for variant in result.pca_against_dpca
                for name, one in variant.scores.items()
            ],
        ),
        TextTable(
            "runs",
            f"Empirical probability of abnormal {noun} in each run",
            ["run", *result.probabilities],
            [
                [
                    f"{i + 1} {run if run.isprintable() else ascii(run)}",
                    *(_number(shares[i], ".3f") for shares in result.probabilities.values()),
                ]
                for i, run in enumerate(result.runs)
            ],
        ),
    ]
    return [table for table in made if table.rows]


def _number(value: float | None, style: str = ",.1f") -> str:
    return NONE if value is None or math.isnan(value) else format(value, style)


def _limit(name: str, one: Assessment) -> str:
    return NONE if name == ALARM else f"{one.limit:.4g}"


def _rates(one: Performance | None) -> list[str]:
    if one is None or one.out_of_control_percent is None:
        return [NONE] * 3
    arl = f">{one.windows:,}" if one.arl is None else _number(one.arl)
    return [f"{one.out_of_control_percent:.1f}%", arl, _number(one.sdrl)]


def _delays(one: Performance | None) -> list[str]:
    if one is None:
        return [NONE] * 3
    low, median, high = one.delay_quartiles
    spread = None if low is None or high is None else high - low
    return [f"{one.signalled_trials} of {one.trials}", _number(median, "g"), _number(spread, "g")]


def _correlation(one: Assessment) -> list[str]:
    if one.spearman is None:
        return [NONE] * 2
    ends = one.spearman.interval
    return [f"{one.spearman.rho:+.2f}", f"{ends[0]:+.2f} to {ends[1]:+.2f}" if ends else NONE]


def _confusion(one: Assessment) -> list[str]:
    found = one.confusion
    counts = (
        found.true_positives,
        found.false_negatives,
        found.false_positives,
        found.true_negatives,
    )
    return [*(f"{count:,}" for count in counts), _number(found.f1, ".3f")]
