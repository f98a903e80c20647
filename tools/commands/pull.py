"""`gearwarden pull`: fetch a device's baseline data, captures or trends."""

import argparse
from pathlib import Path

from gearwarden.models.errors import InputError
from gearwarden.tools.remote.options import add_order_arguments, add_target_arguments, open_remote


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_target_arguments(parser)
    parser.add_argument("collection", choices=["baseline", "captures", "trends"])
    parser.add_argument("names", metavar="NAME", nargs="*", help="only these files")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FOLDER", help="default: DEVICE/MACHINE/COLLECTION"
    )
    parser.add_argument("--last", type=int, metavar="N", help="only the newest N files")
    parser.add_argument("--list", action="store_true", help="show names and sizes; fetch nothing")
    add_order_arguments(parser)
    parser.epilog = "Run it again to carry on after a break, or to fetch only what is new."


def run(args: argparse.Namespace) -> int:
    from gearwarden.agent.host.files import folder_name
    from gearwarden.tools.progress import progress
    from gearwarden.tools.remote.transfers import list_files, pull_file
    from gearwarden.tools.remote.trend_table import write_trend_table

    if args.last is not None and args.last < 1:
        raise InputError("--last must be 1 or more")
    place = args.device, args.machine, args.collection
    folder = args.output or Path(*map(folder_name, place))
    with open_remote(args) as remote:
        sizes = {file.name: file.size for file in list_files(remote, *place)}
        if unknown := [name for name in args.names if name not in sizes]:
            raise InputError(f"{args.device} has no {unknown[0]} in {args.collection}; see --list")
        names = (args.names or list(sizes))[-(args.last or 0) :]
        if args.list:
            for name in names:
                print(f"{sizes[name]:>12,}  {name}")
            return 0
        if args.collection == "baseline":
            _refuse_mixing(folder, set(sizes))
        total = sum(sizes[name] for name in names)
        with progress(args.collection, total, unit="B", unit_scale=True) as bar:
            for name in names:
                path = folder / name
                if path.exists() and path.stat().st_size == sizes[name]:
                    bar.update(sizes[name])
                else:
                    pull_file(remote, *place, name, folder, progress=bar.update)
    print(f"{folder}: {total:,} bytes in {len(names)} file(s)" if names else "There are none yet.")
    if names and args.collection == "trends":
        print(write_trend_table(folder))
    return 0


def _refuse_mixing(folder: Path, present: set[str]) -> None:
    """Training on the folder would take the machine before its repair for healthy."""
    if older := [path for path in folder.glob("[0-9]*-*Z.*") if path.name not in present]:
        raise InputError(f"{older[0]}: belongs to another baseline; give an empty folder with -o")
