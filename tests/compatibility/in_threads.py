"""Load every model file in the current directory, and print concurrent threads' predictions.

This runs in a new process, so that nothing has been imported, compiled or cached beforehand.
"""

import gc
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

from compatibility.predictions import describe_model

import slu_prob

N_THREADS = 4


def describe_concurrently(model):
    barrier = Barrier(N_THREADS)

    def run_worker(_):
        barrier.wait()
        return describe_model(model)

    with ThreadPoolExecutor(N_THREADS) as pool:
        return list(pool.map(run_worker, range(N_THREADS)))


if __name__ == "__main__":
    sys.setswitchinterval(1e-5)
    paths = sorted(Path.cwd().iterdir())
    print(json.dumps({path.name: describe_concurrently(slu_prob.load(path)) for path in paths}))
    assert gc.isenabled()
