"""The `gearwarden` command. Only the chosen subcommand is imported."""

import argparse
import importlib
import io
import logging
import os
import sys
from collections.abc import Sequence

from gearwarden.models.errors import InputError

BAD_INPUT = 2
INTERRUPTED = 130

COMMANDS = {
    "demo": "watch a simulated gearbox fail, from sensor to alarm",
    "init": "write a commented machine file and agent file",
    "doctor": "list ports and devices, or check an agent file live",
    "record": "save a source to files that train reads",
    "info": "show what a recording holds",
    "train": "learn a machine's baseline from healthy recordings",
    "score": "judge recordings as the agent would",
    "inspect": "diagnose one recording, with no baseline",
    "report": "write one self-contained HTML report on recordings",
    "evaluate": "measure detection delay and run lengths on labelled recordings",
    "export": "write a model's LSTM as a .tflite file",
    "simulate": "write a simulated recording, or play one into a pseudo-terminal",
    "run": "monitor machines and publish their alarms",
    "console": "serve the fleet's web console",
    "status": "print the fleet's state",
    "watch": "print the fleet's events as they arrive",
    "keygen": "make a key pair for signing models and commands",
    "push": "send a model to devices",
    "rollback": "return devices to their previous model",
    "pull": "fetch baseline data, captures or trends from a device",
    "acknowledge": "acknowledge an alarm on a device",
    "shelve": "silence an alarm on a device for a while",
    "capture": "have a device keep its present waveform",
    "rebaseline": "have a device learn a new baseline after a repair",
    "accept": "tell a device that the running behind an alarm is normal",
    "withdraw": "take back a model that waits for a device",
    "summary": "write one printable page on the fleet and a period",
    "notify": "send a test message by every notification route",
    "site": "make a server: broker settings, certificates, keys and the console's unit",
    "provision": "make offline install kits and first-boot files",
    "schemas": "write the JSON Schema of every message",
    "tolerance": "predict transmission error and tonal risk from gear tolerances",
    "bench": "measure how many channels this computer can carry",
}

# The extra that brings each optional package.
EXTRAS = {
    "modbus": ["pymodbus"],
    "audio": ["sounddevice"],
    "mcc": ["daqhats"],
    "ni": ["nidaqmx"],
    "spi": ["spidev"],
    "opcua": ["asyncua"],
    "notify": ["apprise"],
    "litert": ["ai_edge_litert", "flatbuffers"],
    "lstm": ["jax", "optax"],
    "formats": ["python_calamine", "h5py", "nptdms", "pyuff", "lvm_read", "asammdf"],
    "charts": ["plotly", "jinja2", "markupsafe"],
    "console": ["starlette", "uvicorn", "prometheus_client"],
    "tolerance": ["xgboost"],
}


def main(argv: Sequence[str] | None = None) -> int:
    # Our matrices are small: a pool of BLAS threads would only spin and take memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    arguments = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("gearwarden").setLevel(logging.INFO)
    try:
        args = _parser(arguments[0] if arguments else None).parse_args(arguments)
        return int(args.run_command(args))
    except InputError as error:
        return _refuse(str(error))
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        extra = next((name for name, packages in EXTRAS.items() if package in packages), None)
        if extra is None:
            raise
        return _refuse(
            f"this needs the '{extra}' extra; in the source folder run: pip install '.[{extra}]'"
        )
    except BrokenPipeError:
        # The reader left, as `head` does; stop Python complaining when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        return _refuse(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except KeyboardInterrupt:
        return INTERRUPTED


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gearwarden", description="Condition monitoring for motors and gearboxes."
    )
    if chosen == "--version":
        from importlib.metadata import version

        parser.add_argument("--version", action="version", version=version("gearwarden"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name == chosen:
            module = importlib.import_module(f"gearwarden.tools.commands.{name}")
            module.add_arguments(command)
            command.set_defaults(run_command=module.run)
    return parser


def _refuse(message: str) -> int:
    print(f"gearwarden: {message}", file=sys.stderr)
    return BAD_INPUT


if __name__ == "__main__":
    sys.exit(main())
