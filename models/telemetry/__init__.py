"""Models of slow values: current, temperature, humidity."""
