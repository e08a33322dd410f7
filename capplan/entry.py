"""The `capplan` command as a process of its own."""

import gc
import os

_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def command() -> int:
    """Imports make many objects and little garbage, so Python's usual collections only slow the start and the exit."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Else NumPy's idle threads spin for 0.1 s, one on each core.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    from capplan.cli import main

    try:
        return main()
    finally:
        gc.freeze()
