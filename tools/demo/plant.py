"""The demo's simulated machines, and the files that a user would write for them."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from gearwarden.agent.protocol.mqtt import CREDENTIAL, FILE_KEYS, MqttSettings
from gearwarden.models.bundle.file import encode_bundle
from gearwarden.models.machine.description import load_machine
from gearwarden.tools.simulator.files import write_recording
from gearwarden.tools.simulator.player import PtyPlayer
from gearwarden.tools.simulator.schedule import Fault, Schedule
from gearwarden.tools.simulator.simulator import Simulator
from gearwarden.tools.training.train import train

TRAINING_SECONDS = 60

_BEARING = """
[[bearing]]
name = "{}"
elements = 9
element_diameter = 7.94
pitch_diameter = 39.04
"""
_GEAR_PAIR = '\n[[gear_pair]]\nname = "stage1"\nteeth = [{}, {}]\ntri = {}\n'


@dataclass(frozen=True)
class DemoMachine:
    name: str
    rpm: int
    channels: tuple[str, ...]
    parts: str
    build: int
    schedule: Schedule = field(default_factory=Schedule)

    def path(self, folder: Path, suffix: str) -> Path:
        return folder / f"{self.name}{suffix}"

    def write_machine_file(self, folder: Path) -> None:
        channels = (f'\n[[channel]]\nname = "{name}"\nunit = "m/s²"\n' for name in self.channels)
        self.path(folder, ".toml").write_text(
            f'name = "{self.name}"\nsample_rate = 12800\nrpm = {self.rpm}\nwindow = 0.5\n'
            + "".join(channels)
            + self.parts,
            encoding="utf-8",
        )

    def train(self, folder: Path, suffix: str = ".gwm", seed: int = 1) -> Path:
        """Record the healthy machine, and write the model that training makes of that."""
        machine, recording = load_machine(self.path(folder, ".toml")), self.path(folder, ".wav")
        write_recording(
            Simulator(machine, seed=seed, build=self.build), recording, TRAINING_SECONDS
        )
        self.path(folder, suffix).write_bytes(encode_bundle(train(machine, [recording])))
        return self.path(folder, suffix)

    def sensor(self, folder: Path) -> PtyPlayer:
        """A serial port that sends another run of the same machine, in real time."""
        machine = load_machine(self.path(folder, ".toml"))
        simulator = Simulator(machine, self.schedule, seed=100 + self.build, build=self.build)
        units = [channel.unit for channel in machine.channels]
        port = self.path(folder, ".port")
        return PtyPlayer(
            simulator.blocks(), self.channels, units, simulator.rate, wire="frames", link=port
        )


def failing_gearbox(onset: float, growth: float) -> DemoMachine:
    crack = Fault("gear_local", "stage1", severity=0.8, onset=onset, growth=growth)
    parts = _GEAR_PAIR.format(23, 67, 0.62) + _BEARING.format("B1")
    return DemoMachine(
        "conveyor-gearbox", 1480, ("motor-side", "belt-side"), parts, 0, Schedule(faults=(crack,))
    )


HEALTHY_MACHINES = (
    DemoMachine("feed-pump", 2950, ("drive-end",), _BEARING.format("impeller"), 1),
    DemoMachine("mixer-gearbox", 985, ("housing",), _GEAR_PAIR.format(19, 81, 0.21), 2),
    DemoMachine("exhaust-fan", 1770, ("drive-end",), _BEARING.format("rotor"), 3),
)


def write_agent_file(
    folder: Path, device: str, machines: list[DemoMachine], broker: MqttSettings, key: Path
) -> Path:
    settings = {
        name: str(Path(value).absolute())
        if name in FILE_KEYS and not value.startswith(CREDENTIAL)
        else value
        for name, value in msgspec.structs.asdict(broker).items()
        if value is not None
    }
    lines = [f'device = "{device}"', f'state_dir = "{device}"', f'trusted_keys = ["{key.name}"]']
    lines += [
        "[mqtt]",
        *(f"{k} = {json.dumps(v, ensure_ascii=False)}" for k, v in settings.items()),
    ]
    lines += ["[report]", "heartbeat_seconds = 5", "trend_seconds = 1", "spectra_seconds = 3"]
    for machine in machines:
        lines += [
            "[[monitor]]",
            f'machine = "{machine.name}.toml"',
            f'model = "{machine.name}.gwm"',
            f'source = {{ type = "serial-binary", port = "{machine.name}.port" }}',
        ]
    path = folder / f"{device}.toml"
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path
