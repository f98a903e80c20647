"""The parts of a machine. Each yields its forcing lines and the faults that it can have."""
