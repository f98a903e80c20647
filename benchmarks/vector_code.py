"""Count the NEON instructions that each kernel of monitoring becomes on a Raspberry Pi 4.

`python -m benchmarks.vector_code`, on any computer. The kernels are optimised for 128-bit vectors,
and LLVM then writes them out for the Pi's core. Nothing is run there. numba shows the code only of
what it has just compiled, so this starts from an empty cache.
"""

import os
import re
import sys
import tempfile
from pathlib import Path

from llvmlite import binding

# Floating-point arithmetic on whole registers.
NEON = re.compile(r"^\s+f(?:add|sub|mul|ml[as]|div|sqrt)\s+v\d+\.(?:4s|2d)", re.MULTILINE)


def for_the_pi(code: str) -> str:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    target = binding.Target.from_triple("aarch64-unknown-linux-gnu")
    core = target.create_target_machine(cpu="cortex-a72", opt=3)
    # On x86-64, numba's reference counting has already become one of that processor's own steps.
    module = binding.parse_assembly(code.replace("llvm.x86.atomic", "atomic"))
    module.triple, module.data_layout = target.triple, str(core.target_data)
    return str(core.emit_assembly(module))


def main() -> None:
    import numpy as np

    from gearwarden.models.bundle.file import load_bundle
    from gearwarden.models.lstm.network import Network, Quantized
    from gearwarden.models.warm_up import warm_up
    from gearwarden.tools.benchmarks import workload

    bundle = workload.trained(workload.machine_file())
    for entry in Path(os.environ["NUMBA_CACHE_DIR"]).rglob("*.nbi"):  # left by training
        entry.unlink()
    model = load_bundle(bundle)
    warm_up(model.machine, model, model.sample_rate)
    inputs, recurrent, dense = (
        Quantized.of(np.ones(s, np.float32)) for s in [(4, 1), (4, 1), (2, 1)]
    )
    network = Network(inputs, recurrent, np.ones(4, np.float32), dense, np.ones(2, np.float32))
    network.classifier(np.ones(1, np.float32))(np.ones((1, 2, 1), np.float32))

    for name, module in sorted(sys.modules.items()):
        if name.startswith("gearwarden.kernels."):
            for function, kernel in vars(module).items():
                signatures = getattr(kernel, "signatures", None)
                if signatures and kernel.py_func.__module__ == name:
                    code = kernel.inspect_llvm(signatures[0])
                    count = len(NEON.findall(for_the_pi(code)))
                    print(f"{count:5}  {name.rpartition('.')[2]}.{function}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty:
        os.environ.update(NUMBA_CACHE_DIR=empty, NUMBA_CPU_NAME="generic")
        main()
