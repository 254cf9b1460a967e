"""Simulation-based calibration of every sampler, with and without an injected bug.

The exit status is 1 if a correct sampler fails or a broken one passes.
"""

import argparse
import sys
from importlib import import_module

from experiments.harness import Stopwatch, print_table
from slu_prob.models.bayesian.sbc import calibrate

MODELS = "hmm", "pitman_yor", "tree"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--replications", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()

    rows, failures = [], []
    for model in arguments.models:
        module = import_module(f"experiments.accuracy.sbc_{model}")
        for kernel, cases in ("correct", module.CASES), ("broken", module.BROKEN):
            for name, case in cases.items():
                with Stopwatch() as stopwatch:
                    result = calibrate(case, arguments.replications, seed=arguments.seed)
                statistic, p = min(result.p_values.items(), key=lambda pair: pair[1])
                verdict = "passes" if result.passed else "fails"
                cells = (
                    len(result.ranks),
                    f"{p:.2g} (`{statistic}`)",
                    verdict,
                    f"{stopwatch.seconds:.0f}",
                )
                rows.append([name, kernel, *cells])
                print(*rows[-1], file=sys.stderr)
                if result.passed != (kernel == "correct"):
                    failures.append(f"{name} ({kernel}) {verdict}")
    print_table(["case", "kernel", "statistics", "minimum p", "verdict", "seconds"], rows)
    if failures:
        raise SystemExit("; ".join(failures))


if __name__ == "__main__":
    main()
