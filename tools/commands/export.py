"""`gearwarden export`: write a model's LSTM as a .tflite file."""

import argparse
from pathlib import Path

from gearwarden.models.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL.gwm")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE.tflite")


def run(args: argparse.Namespace) -> int:
    from gearwarden.models.bundle.file import load_bundle
    from gearwarden.tools.outputs import check_output, replacing

    check_output(args.output, [args.model])
    if args.output.suffix.lower() != ".tflite":
        raise InputError(f"{args.output}: the name must end in .tflite")
    model = load_bundle(args.model)
    if model.lstm is None:
        raise InputError(f"{args.model}: holds no LSTM; it was trained without --faulty")
    with replacing(args.output) as draft:
        draft.write_bytes(model.lstm.export())
    print(
        f"{args.output}: classifies {model.lstm.steps} samples of {', '.join(model.lstm.channels)} "
        f"at {model.sample_rate:g} Hz, less the window's mean"
    )
    return 0
