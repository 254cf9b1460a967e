"""The ``slu-prob`` entry point, which tunes the interpreter for fast start-up and shutdown."""

import atexit
import gc
import os

# Importing JAX and scikit-learn allocates many long-lived objects. At the default threshold, the
# garbage collector would scan them for cycles hundreds of times.
_GC_THRESHOLD = 100_000


def run() -> None:
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)  # skips collecting those objects at shutdown
    # Pydantic's plugin discovery reads the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")

    from slu_prob.cli import main

    main()


if __name__ == "__main__":
    run()
