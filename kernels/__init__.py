"""numba kernels: arrays in, arrays out, no I/O and no configuration."""

import sys

# Wherever SciPy is installed, rocket-fft imports scipy.fft to offer its interface in numba. No
# kernel uses that, and it would cost every process 0.2 s and 25 MB.
if "scipy.fft" not in sys.modules:
    sys.modules["scipy.fft"] = None  # type: ignore[assignment]  # its import now fails
    try:
        import rocket_fft  # noqa: F401
    finally:
        del sys.modules["scipy.fft"]
