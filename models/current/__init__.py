"""A motor judged by its phase currents: `examine` for a recording, `judge` for the pipeline."""
