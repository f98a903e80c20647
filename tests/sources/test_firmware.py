"""The reference firmware, compiled, against our decoder."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from gearwarden.firmware_bridge.frames import CODES, SIZES, FrameDecoder, WireChannel
from support import ROOT, program

HERE = Path(__file__).parent
SKETCH = ROOT / "firmware_bridge/firmware/gearwarden_sensor"
ARDUINO = Path("/usr/share/arduino/hardware/arduino/avr")
STRICT = ["-Wall", "-Wextra", "-Werror"]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, **options)
    assert done.returncode == 0, done.stderr.decode()[:3000]
    return done.stdout


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    path = tmp_path_factory.mktemp("c") / "encode"
    flags = ["-std=c99", "-pedantic", "-Wconversion", *STRICT, "-fsanitize=address,undefined"]
    # Loaded at a random address, it can land on the sanitizer's own memory.
    flags += ["-fno-sanitize-recover=all", "-no-pie", f"-I{SKETCH}"]
    run(program("gcc"), *flags, SKETCH / "gw_frames.c", HERE / "encode_stdin.c", "-o", path)
    return path


@pytest.mark.parametrize("encoding", CODES)
def test_the_c_encoder_is_understood(encoder, encoding):
    top = 2 ** (8 * SIZES[encoding] - 1)
    dtype = {"int16": np.int16, "float32": np.float32}.get(encoding, np.int32)
    numbers = np.random.default_rng(1).integers(-top, top, (7000, 3)).astype(dtype)
    data = run(encoder, CODES[encoding], input=numbers.tobytes())
    decoder = FrameDecoder()
    (block,) = decoder.feed(data)
    np.testing.assert_allclose(block.samples, numbers * [0.5, 2, 1] + [-1, 0, 0], rtol=2e-7)
    assert block.sample_rate == 51200 / 30
    assert decoder.description.channels[1] == WireChannel("y", "m/s²", 2, 0)
    assert FrameDecoder().feed(data[len(data) // 4 :]), "a late receiver gets a description"


@pytest.fixture(scope="module")
def sketch(tmp_path_factory):
    """Built for an Uno as the Arduino IDE does, with the parts of its core that are used."""
    folder = tmp_path_factory.mktemp("avr")
    core = ARDUINO / "cores/arduino"
    compiler = [program("avr-gcc"), "-mmcu=atmega328p", "-Os", "-flto", "-DF_CPU=16000000L"]
    compiler += ["-DARDUINO=10819", "-I", core, "-I", ARDUINO / "variants/standard"]
    cpp = ["-std=gnu++11", "-fno-exceptions", "-fno-threadsafe-statics", "-x", "c++"]
    parts = ["main", "HardwareSerial", "HardwareSerial0", "Print", "abi"]
    run(*compiler, "-c", *cpp, *STRICT, SKETCH / "gearwarden_sensor.ino", cwd=folder)
    run(*compiler, "-c", *STRICT, SKETCH / "gw_frames.c", cwd=folder)
    run(*compiler, "-c", *cpp, *(core / f"{part}.cpp" for part in parts), cwd=folder)
    run(*compiler, "-c", core / "wiring.c", core / "hooks.c", cwd=folder)
    run(*compiler, "-Wl,--gc-sections", *folder.glob("*.o"), "-o", folder / "sketch.elf")
    return folder / "sketch.elf"


def test_the_sketch_fits_an_uno(sketch):
    code, data, zeroed = map(int, run(program("avr-size"), sketch).splitlines()[1].split()[:3])
    assert code + data < 32_256
    assert data + zeroed < 2048 - 400  # the rest is the stack's


def test_the_sketch_samples_evenly_on_a_simulated_chip(sketch, tmp_path):
    program("simavr")
    run(program("gcc"), HERE / "run_sketch.c", "-lsimavr", "-lm", "-o", tmp_path / "simulate")
    run(tmp_path / "simulate", sketch, tmp_path / "serial", timeout=300)
    (block,) = FrameDecoder().feed((tmp_path / "serial").read_bytes())
    assert block.sample_rate == 3200
    assert 1.95 * 3200 < len(block.samples) <= 2 * 3200
    np.testing.assert_allclose(block.samples[:, 1:].mean(axis=0), [-2, 1], atol=0.02)
    # Only at the stated rate, and with even spacing, does one sine fit every sample.
    phase = 2 * np.pi * 50 * np.arange(len(block.samples)) / block.sample_rate
    basis = np.column_stack([np.sin(phase), np.cos(phase), np.ones_like(phase)])
    weights = np.linalg.lstsq(basis, block.samples[:, 0])[0]
    assert np.hypot(*weights[:2]) == pytest.approx(1, abs=0.01)
    assert np.abs(basis @ weights - block.samples[:, 0]).max() < 0.02
