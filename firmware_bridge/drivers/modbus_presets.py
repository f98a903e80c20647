"""Register maps of known sensors. A register in the agent file replaces one of the same name."""

from gearwarden.firmware_bridge.config import Register

# Banner QM30VT2: name, unit and divisor of the registers from 5200 on.
_QM30VT2 = (
    ("z_velocity_rms_in", "in/s", 10_000),
    ("z_velocity_rms", "mm/s", 1000),
    ("temperature_f", "degF", 100),
    ("temperature", "degC", 100),
    ("x_velocity_rms_in", "in/s", 10_000),
    ("x_velocity_rms", "mm/s", 1000),
    ("z_acceleration_peak", "g", 1000),
    ("x_acceleration_peak", "g", 1000),
    ("z_frequency", "Hz", 10),
    ("x_frequency", "Hz", 10),
    ("z_acceleration_rms", "g", 1000),
    ("x_acceleration_rms", "g", 1000),
    ("z_kurtosis", "", 1000),
    ("x_kurtosis", "", 1000),
    ("z_crest_factor", "", 1000),
    ("x_crest_factor", "", 1000),
    ("z_velocity_peak_in", "in/s", 10_000),
    ("z_velocity_peak", "mm/s", 1000),
    ("x_velocity_peak_in", "in/s", 10_000),
    ("x_velocity_peak", "mm/s", 1000),
    ("z_high_frequency_rms", "g", 1000),
    ("x_high_frequency_rms", "g", 1000),
)
# WitMotion WTVB01-485: quantity, address of x (y and z follow), unit and scale.
_WTVB01 = (
    ("acceleration", 0x34, "g", 16 / 32768),
    ("velocity", 0x3A, "mm/s", 0.01),
    ("displacement", 0x41, "um", 1.0),
    ("frequency", 0x44, "Hz", 0.1),
)

PRESETS: dict[str, list[Register]] = {
    "qm30vt2": [
        Register(
            name=name,
            address=5200 + position,
            unit=unit,
            scale=1 / divisor,
            format="int16" if name.startswith("temperature") else "uint16",
        )
        for position, (name, unit, divisor) in enumerate(_QM30VT2)
    ],
    "wtvb01": [
        Register(name="temperature", address=0x40, unit="degC", scale=0.01, format="int16"),
        *(
            Register(
                name=f"{axis}_{quantity}",
                address=first + position,
                unit=unit,
                scale=scale,
                format="int16" if quantity == "acceleration" else "uint16",
            )
            for quantity, first, unit, scale in _WTVB01
            for position, axis in enumerate("xyz")
        ),
    ],
}
