"""`gearwarden summary`: one printable page on the fleet and a period, from a console's history."""

import argparse
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from gearwarden.models.errors import InputError
from gearwarden.tools.commands.console import add_data_argument
from gearwarden.tools.outputs import check_output, replacing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE.html")
    parser.add_argument(
        "--from", dest="first", metavar="DATE", help="such as 2026-03-01 (default: 30 days in all)"
    )
    parser.add_argument("--to", dest="last", metavar="DATE", help="the last day (default: today)")
    add_data_argument(parser)


def run(args: argparse.Namespace) -> int:
    from dateutil.tz import tzlocal

    from gearwarden.tools.console.fleet import Fleet, Hearing
    from gearwarden.tools.console.summary_page import Period, summary_page

    period, history = (
        Period.from_text(args.first, args.last, tzlocal()),
        args.data / "history.sqlite",
    )
    if not history.is_file():
        raise InputError(f"{args.data}: holds no history; give the console's own --data folder")
    check_output(args.output, args.data.glob("*"))
    try:
        with _reading(history) as db:
            rows = Fleet(db).rows(db, Hearing(time.time()))
            page = summary_page(db, rows, period)
    except sqlite3.Error as error:
        raise InputError(f"{history}: {error}") from error
    with replacing(args.output) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")
    print(f"Wrote {args.output}, on {period.first} to {period.last}.")
    return 0


@contextmanager
def _reading(history: Path) -> Iterator[sqlite3.Connection]:
    """A console may be using the file, so one of an earlier release is upgraded in a copy."""
    from gearwarden.tools.console.database import VERSION, Database

    with closing(sqlite3.connect(f"{history.absolute().as_uri()}?mode=ro", uri=True)) as db:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if not 0 < version <= VERSION:
            raise InputError(f"{history}: not a history that this release can read")
        if version == VERSION:
            yield db
            return
        with tempfile.TemporaryDirectory() as folder:
            with closing(sqlite3.connect(copy := Path(folder, history.name))) as target:
                db.backup(target)
            with closing(Database(copy)) as upgraded, upgraded.read() as reader:
                yield reader
