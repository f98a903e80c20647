"""The machine file: sensors, parts and settings."""
