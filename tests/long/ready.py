"""Seconds from start to ready, with a warm cache: `PYTHONPATH=tests python tests/long/ready.py`."""

import tempfile
import time

from support.gateway import Gateway, machine_text

SHAPE = {"rate": 48_000, "channels": 4, "window": 1}

for count in (1, 32):
    with tempfile.TemporaryDirectory() as folder:
        gateway = Gateway(folder, "mqtt://127.0.0.1:1", machine=machine_text(**SHAPE))
        with gateway.file.open("a") as file:
            for name in (f"m{number}" for number in range(1, count)):
                (gateway.folder / f"{name}.toml").write_text(machine_text(name, **SHAPE))
                file.write(f'[[monitor]]\nmachine = "{name}.toml"\nmodel = "box.gwm"\n')
                file.write(f'source = {{ type = "serial-binary", port = "{name}" }}\n')
        gateway.start().stop()
        began = time.monotonic()
        with gateway:
            print(f"{count} machines: ready in {time.monotonic() - began:.1f} s")
