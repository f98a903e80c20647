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

# The commands, by what a person is trying to do.
TASKS = {
    "Try it": {
        "demo": "watch a simulated gearbox fail, from sensor to alarm",
        "simulate": "write a simulated recording, or play one into a pseudo-terminal",
    },
    "Set up a machine": {
        "init": "write a commented machine file and agent file",
        "doctor": "list ports and devices, or check an agent file live",
        "record": "save a source to files that train reads",
        "train": "learn a machine's baseline from healthy recordings",
        "run": "monitor machines and publish their alarms",
    },
    "Look into recordings": {
        "info": "show what a recording holds",
        "inspect": "diagnose one recording, with no baseline",
        "score": "judge recordings as the agent would",
        "report": "write one self-contained HTML report on recordings",
    },
    "Watch the fleet": {
        "console": "serve the fleet's web console",
        "status": "print the fleet's state",
        "watch": "print the fleet's events as they arrive",
        "summary": "write one printable page on the fleet and a period",
        "notify": "send a test message by every notification route",
    },
    "Answer an alarm": {
        "acknowledge": "acknowledge an alarm on a device",
        "shelve": "silence an alarm on a device for a while",
        "capture": "have a device keep its present waveform",
        "pull": "fetch baseline data, captures or trends from a device",
        "accept": "tell a device that the running behind an alarm is normal",
        "rebaseline": "have a device learn a new baseline after a repair",
    },
    "Change a device's model": {
        "push": "send a model to devices",
        "withdraw": "take back a model that waits for a device",
        "rollback": "return devices to their previous model",
    },
    "Equip a site": {
        "site": "make a server: broker settings, certificates, keys and the console's unit",
        "provision": "make offline install kits and first-boot files",
        "keygen": "make a key pair for signing models and commands",
        "bench": "measure how many channels this computer can carry",
        "schemas": "write the JSON Schema of every message",
    },
    "Study methods and gears": {
        "evaluate": "measure detection delay and run lengths on labelled recordings",
        "export": "write a model's LSTM as a .tflite file",
        "tolerance": "predict transmission error and tonal risk from gear tolerances",
    },
}
COMMANDS = {name: summary for task in TASKS.values() for name, summary in task.items()}

LEFT_OUT_OF_KITS = ("amqtt", "pyarrow")
# The extra that brings each optional package.
EXTRAS = {
    "modbus": ["pymodbus"],
    "audio": ["sounddevice"],
    "mcc": ["daqhats"],
    "ni": ["nidaqmx"],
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
        if package in LEFT_OUT_OF_KITS:
            return _refuse(f"this needs {package}, which a gateway's kit lacks; use a workstation")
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
        prog="gearwarden",
        usage="gearwarden COMMAND [--help] ...\n       gearwarden --version",
        description=_overview(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    if chosen == "--version":
        from importlib.metadata import version

        parser.add_argument("--version", action="version", version=version("gearwarden"))
    commands = parser.add_subparsers(
        required=True, prog="gearwarden", metavar="COMMAND", help=argparse.SUPPRESS
    )
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, description=summary)
        if name == chosen:
            module = importlib.import_module(f"gearwarden.tools.commands.{name}")
            module.add_arguments(command)
            command.set_defaults(run_command=module.run)
    return parser


def _overview() -> str:
    tasks = (
        f"{task}:" + "".join(f"\n  {name:<13}{summary}" for name, summary in commands.items())
        for task, commands in TASKS.items()
    )
    return "\n\n".join(["Condition monitoring for motors and gearboxes.", *tasks])


def _refuse(message: str) -> int:
    print(f"gearwarden: {message}", file=sys.stderr)
    return BAD_INPUT


if __name__ == "__main__":
    sys.exit(main())
