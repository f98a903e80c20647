"""rocket-fft's transforms, for use inside kernels. Import them from here.

Wherever SciPy is installed, rocket-fft imports scipy.fft to offer its interface in numba. No kernel
uses that, and it would cost every process 0.2 s and 20 MB.
"""

import sys

if "scipy.fft" not in sys.modules:
    sys.modules["scipy.fft"] = None  # type: ignore[assignment]  # its import now fails
    try:
        import rocket_fft  # noqa: F401
    finally:
        del sys.modules["scipy.fft"]

from rocket_fft import c2c, c2r, good_size, prev_good_size, r2c, r2r_fftpack

__all__ = ["c2c", "c2r", "good_size", "prev_good_size", "r2c", "r2r_fftpack"]
