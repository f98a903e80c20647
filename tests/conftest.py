import os

from hypothesis import HealthCheck, settings

# Tests run side by side, where a pool of BLAS threads in each would only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# A first call may compile for seconds, and the computer may be busy: nothing is judged by time.
settings.register_profile(
    "untimed",
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("untimed")
