"""Machine files for tests of the simulator and the LSTM."""

from gearwarden.models.machine.description import parse_machine

TWO_STAGES = """
name = "reducer"
sample_rate = 12800
rpm = 1500
[[gear_pair]]
name = "first"
teeth = [23, 57]
[[gear_pair]]
name = "second"
teeth = [17, 44]
[[bearing]]
name = "motor"
elements = 9
element_diameter = 0.3126
pitch_diameter = 1.537
[[bearing]]
name = "middle"
shaft = "first"
channels = ["a"]
orders = { bpfo = 5.2, bpfi = 7.8, bsf = 2.4, ftf = 0.4 }
[[channel]]
name = "a"
unit = "m/s^2"
"""


def channel(name, unit, role="waveform", more=""):
    return f'[[channel]]\nname = "{name}"\nunit = "{unit}"\nrole = "{role}"\n{more}\n'


def machine_from(text):
    return parse_machine(text, "machine")
