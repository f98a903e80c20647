"""`gearwarden keygen`: the key pair with which models and commands are signed."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "key",
        type=Path,
        nargs="?",
        default=Path("operator.key"),
        metavar="FILE",
        help="the private key to write (default: operator.key); the .pub goes beside it",
    )


def run(args: argparse.Namespace) -> int:
    from gearwarden.tools.remote.keys import write_key_pair

    public = write_key_pair(args.key)
    print(f"{args.key}  private: keep it on this workstation, and give it with --key")
    print(f"{public}  public: copy it to each gateway, and add to the agent file's first lines")
    print(f'    trusted_keys = ["{public.name}"]')
    return 0
