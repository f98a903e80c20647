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
from gearwarden.tools.simulator.schedule import Fault, Point, Schedule
from gearwarden.tools.simulator.simulator import Simulator
from gearwarden.tools.training.train import train

TRAINING_SECONDS = 60
RAMP_SECONDS = 4
DAY = 86_400

_BEARING = """
[[bearing]]
name = "{}"
elements = 9
element_diameter = 7.94
pitch_diameter = 39.04
"""
_INVERTER_PUMP = """
[motor]
supply_hz = 50
poles = 4

[[rotor]]
name = "impeller"
kind = "pump"
blades = 7
"""
_CHANNEL = '\n[[channel]]\nname = "{}"\nunit = "{}"\n'
_GEAR_PAIR = '\n[[gear_pair]]\nname = "stage1"\nteeth = [{}, {}]\ntri = {}\n'


@dataclass(frozen=True)
class DemoMachine:
    name: str
    text: str  # its machine file, less the name
    build: int
    schedule: Schedule = field(default_factory=Schedule)
    training: Schedule = field(default_factory=Schedule)
    training_seconds: float = TRAINING_SECONDS

    def path(self, folder: Path, suffix: str) -> Path:
        return folder / f"{self.name}{suffix}"

    def write_machine_file(self, folder: Path) -> None:
        self.path(folder, ".toml").write_text(f'name = "{self.name}"\n{self.text}', "utf-8")

    def train(self, folder: Path, suffix: str = ".gwm", seed: int = 1) -> Path:
        """Record the healthy machine, and write the model that training makes of that."""
        machine = load_machine(self.path(folder, ".toml"))
        recording = self.path(folder, ".csv" if machine.kind == "telemetry" else ".wav")
        simulator = Simulator(machine, self.training, seed=seed, build=self.build)
        write_recording(simulator, recording, self.training_seconds)
        self.path(folder, suffix).write_bytes(encode_bundle(train(machine, [recording])))
        return self.path(folder, suffix)

    def sensor(self, folder: Path) -> PtyPlayer:
        """A serial port that sends another run of the same machine, in real time."""
        machine = load_machine(self.path(folder, ".toml"))
        simulator = Simulator(machine, self.schedule, seed=100 + self.build, build=self.build)
        names, units = zip(*((c.name, c.unit) for c in machine.channels), strict=True)
        port = self.path(folder, ".port")
        return PtyPlayer(simulator.blocks(), names, units, simulator.rate, wire="frames", link=port)


def _vibrating(rpm: int | list[int], *channels: str) -> str:
    tables = "".join(_CHANNEL.format(name, "m/s²") for name in channels)
    return f"sample_rate = 12800\nrpm = {rpm}\nwindow = 0.5\n{tables}"


def _in_turn(states: list[tuple[float, float]], hold: float, seconds: float) -> Schedule:
    """Each speed and load for `hold` seconds, over and over."""
    points = (
        Point(step * hold + time, *states[step % len(states)])
        for step in range(round(seconds / hold))
        for time in (RAMP_SECONDS * bool(step), hold)
    )
    return Schedule(tuple(points))


def failing_gearbox(onset: float, growth: float) -> DemoMachine:
    crack = Fault("gear_local", "stage1", severity=0.8, onset=onset, growth=growth)
    parts = _GEAR_PAIR.format(23, 67, 0.62) + _BEARING.format("B1")
    text = _vibrating(1480, "motor-side", "belt-side") + parts
    return DemoMachine("conveyor-gearbox", text, 0, Schedule(faults=(crack,)))


FEED_PUMP = DemoMachine("feed-pump", _vibrating(2950, "drive-end") + _BEARING.format("impeller"), 1)


def second_line() -> list[DemoMachine]:
    """Healthy machines of several kinds, for a second gateway."""
    speeds, loads = [(1.0, 1.0), (0.85, 0.7), (0.7, 0.5)], [(1.0, 0.9), (1.0, 0.6)]
    pump = _vibrating([900, 1480], "drive-end") + _INVERTER_PUMP + _BEARING.format("6205")
    meters = {"current": "A", "temperature": "°C", "vibration": "mm/s"}
    motor = 'kind = "telemetry"\n' + "".join(_CHANNEL.format(*each) for each in meters.items())
    return [
        DemoMachine(
            "mixer-gearbox", _vibrating(985, "housing") + _GEAR_PAIR.format(19, 81, 0.21), 2
        ),
        DemoMachine("exhaust-fan", _vibrating(1770, "drive-end") + _BEARING.format("rotor"), 3),
        DemoMachine(
            "cooling-pump", pump, 4, _in_turn(speeds, 60, DAY), _in_turn(speeds, 30, 120), 120
        ),
        DemoMachine(
            "agitator-motor",
            motor,
            5,
            _in_turn(loads, 600, DAY),
            _in_turn(loads, 600, DAY),
            DAY / 2,
        ),
    ]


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
