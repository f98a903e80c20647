"""Scoring, diagnosing and evaluating recordings."""
