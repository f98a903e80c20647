"""The process in which a gateway trains: a TrainingJob in, and a TrainingResult out."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gearwarden.agent.lifecycle.trainer import NotTrained, Trained, TrainingJob, TrainingResult
from gearwarden.models.bundle.file import decode_bundle, encode_bundle
from gearwarden.models.bundle.model import Model
from gearwarden.models.errors import InputError
from gearwarden.tools.training.train import train


def run_job(job: TrainingJob) -> TrainingResult:
    machine, recordings = job.machine, [Path(name) for name in job.recordings]
    try:
        if job.extend is None:
            model = train(machine, recordings)
            return Trained(encode_bundle(model), _defects(model))
        old = decode_bundle(job.extend, "the model in use")
        # The run-in that `skip` leaves out was the first recordings', not these.
        machine = replace(machine, training=replace(machine.training, skip=0.0))
        model = train(machine, recordings, extend=old, relearn=job.relearn)
        new = tuple(defect for defect in _defects(model) if defect not in _defects(old))
        return Trained(encode_bundle(model), new)
    except InputError as error:
        return NotTrained(str(error))


def _defects(model: Model) -> tuple[str, ...]:
    in_waveforms = model.baseline.defects if model.baseline else ()
    in_rows = model.telemetry.warnings if model.telemetry else ()
    return (*in_waveforms, *(text[0].upper() + text[1:] for text in in_rows))


def main() -> None:
    job = msgspec.json.decode(sys.stdin.buffer.read(), type=TrainingJob)
    with redirect_stdout(sys.stderr):
        result = run_job(job)
    sys.stdout.buffer.write(msgspec.json.encode(result))


if __name__ == "__main__":
    main()
