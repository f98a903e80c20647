"""Training on slow values."""
