from hypothesis import HealthCheck, settings

# A first call may compile for seconds, and the computer may be busy: nothing is judged by time.
settings.register_profile(
    "untimed",
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("untimed")
