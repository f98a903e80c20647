"""`gearwarden report`: one self-contained HTML file on a machine's recordings."""

import argparse
from pathlib import Path

from gearwarden.tools.outputs import check_output, replacing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL.gwm")
    parser.add_argument(
        "recordings", type=Path, nargs="+", metavar="RECORDING", help="files or folders, in order"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE.html")


def run(args: argparse.Namespace) -> int:
    from gearwarden.models.bundle.file import load_bundle
    from gearwarden.models.errors import InputError
    from gearwarden.tools.charts.page import write_page
    from gearwarden.tools.reports.condition import report_sections, verdicts
    from gearwarden.tools.reports.digest import Survey

    check_output(args.output, [args.model, *args.recordings])
    survey = Survey(load_bundle(args.model), args.recordings)
    with replacing(args.output) as draft:
        title = f"Condition report: {survey.model.machine.name}"
        write_page(draft, title, report_sections(survey), f"Judged with {args.model.name}")
    print(f"{verdicts(survey)[0].headline}. Wrote {args.output}.")
    if survey.damaged:
        listed = "".join(f"\n  {error}" for error in survey.damaged)
        raise InputError(f"the report covers the rest, but not all of these:{listed}")
    return 0
