"""Training the sequence classifier."""
