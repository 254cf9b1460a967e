"""The entry point of the GPU check, which configures JAX before importing the kernels."""

import os
import sys
from collections.abc import Sequence
from tempfile import TemporaryDirectory

SIZE_HELP = "Input size. Use large for timings."
ONLY_HELP = "A kernel to check, by its name in the table."
CPU_HELP = "Use a second CPU device instead of a GPU."


def run_check(is_large: bool, only: Sequence[str] | None, on_cpu: bool) -> int:
    """Run the check, and return the exit status: 1 for a mismatch, 2 if nothing was checked.

    The compilation cache starts empty unless ``JAX_COMPILATION_CACHE_DIR`` is set.
    """
    import jax

    from slu_prob.inference.runtime.cache import enable_compilation_cache

    with TemporaryDirectory() as empty_directory:
        cache_directory = os.environ.get("JAX_COMPILATION_CACHE_DIR", empty_directory)
        jax.config.update("jax_compilation_cache_dir", cache_directory)
        enable_compilation_cache()
        if on_cpu:
            jax.config.update("jax_num_cpu_devices", 2)
        elif jax.default_backend() == "cpu":
            return _report_error("JAX finds no GPU; pass --cpu to compare two CPU devices.")

        from slu_prob.gpu_check.report import KERNELS, print_report

        if unknown := sorted(set(only or ()) - set(KERNELS)):
            return _report_error(f"unknown kernel {unknown[0]!r}; choose from {', '.join(KERNELS)}")
        device = jax.devices("cpu")[1] if on_cpu else jax.devices()[0]
        return 0 if print_report(list(only or KERNELS), is_large, device) else 1


def _report_error(reason: str) -> int:
    print(reason, file=sys.stderr)
    return 2
