"""``python -m slu_prob.gpu_check``, for an uninstalled clone. Typer would require pydantic."""

import argparse
import sys

from slu_prob.gpu_check.command import CPU_HELP, ONLY_HELP, SIZE_HELP, run_check

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m slu_prob.gpu_check")
    parser.add_argument("--size", choices=["small", "large"], default="small", help=SIZE_HELP)
    parser.add_argument("--only", action="append", metavar="KERNEL", help=ONLY_HELP)
    parser.add_argument("--cpu", action="store_true", help=CPU_HELP)
    options = parser.parse_args()
    sys.exit(run_check(options.size == "large", options.only, options.cpu))
