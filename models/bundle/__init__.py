"""A trained model, its file and its self-test."""
