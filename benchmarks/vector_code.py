"""Count the vector instructions in each kernel that monitoring uses.

`python -m benchmarks.vector_code`, on arm64 (real or emulated) or x86-64. numba
shows the code only of what it has just compiled, so this starts from an empty cache.
"""

import os
import platform
import re
import sys
import tempfile

# Floating-point arithmetic on whole registers: NEON's .4s and .2d, or SSE's and AVX's ps and pd.
PATTERNS = {
    "aarch64": r"^\s+f(?:add|sub|mul|ml[as]|div|sqrt)\s+v\d+\.(?:4s|2d)",
    "x86_64": r"^\s+v?(?:add|sub|mul|fn?m(?:add|sub)\d+|div|sqrt)p[sd]\s",
}


def main() -> None:
    import numpy as np

    from gearwarden.models.bundle.file import load_bundle
    from gearwarden.models.lstm.network import Network, Quantized
    from gearwarden.models.warm_up import warm_up
    from gearwarden.tools.benchmarks import workload

    model = load_bundle(workload.trained(workload.machine_file()))
    warm_up(model.machine, model, model.sample_rate)
    inputs, recurrent, dense = (
        Quantized.of(np.ones(s, np.float32)) for s in [(4, 1), (4, 1), (2, 1)]
    )
    network = Network(inputs, recurrent, np.ones(4, np.float32), dense, np.ones(2, np.float32))
    network.classifier(np.ones(1, np.float32))(np.ones((1, 2, 1), np.float32))

    pattern = re.compile(PATTERNS[platform.machine()], re.MULTILINE)
    for name, module in sorted(sys.modules.items()):
        if name.startswith("gearwarden.kernels."):
            for function, kernel in vars(module).items():
                signatures = getattr(kernel, "signatures", None)
                if signatures and kernel.py_func.__module__ == name:
                    count = len(pattern.findall(kernel.inspect_asm(signatures[0])))
                    print(f"{count:5}  {name.rpartition('.')[2]}.{function}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty:
        os.environ["NUMBA_CACHE_DIR"] = empty
        main()
