"""`gearwarden report`: one self-contained HTML file on a machine's recordings."""

import argparse
from datetime import UTC, datetime
from pathlib import Path

from gearwarden.tools.outputs import check_output, replacing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL.gwm")
    parser.add_argument(
        "recordings", type=Path, nargs="+", metavar="RECORDING", help="files or folders, in order"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE.html")


def run(args: argparse.Namespace) -> int:
    from gearwarden.models.bundle.file import bundle_version, load_bundle
    from gearwarden.models.errors import InputError
    from gearwarden.tools.charts.page import write_page
    from gearwarden.tools.reports.condition import banners, report_sections, subject
    from gearwarden.tools.reports.digest import Digest

    check_output(args.output, [args.model, *args.recordings])
    model = load_bundle(args.model)
    judge = f"Judged with {args.model.name} (model {bundle_version(args.model.read_bytes())})"
    digest = Digest(model, args.recordings)
    subtitle = f"{subject(digest)} {judge} on {datetime.now(UTC):%Y-%m-%d}."
    with replacing(args.output) as draft:
        title = f"Condition report: {model.machine.name}"
        write_page(draft, title, report_sections(digest), subtitle)
    print(f"{banners(digest)[0].headline}. Wrote {args.output}.")
    if digest.damaged:
        listed = "".join(f"\n  {error}" for error in digest.damaged)
        raise InputError(f"the report covers the rest, but not all of these:{listed}")
    return 0
