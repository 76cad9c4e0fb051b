import gc
import signal
import sys


def main() -> None:
    """Collecting garbage among the imports, and again on exit, would take a fifth of a short command's time."""
    gc.set_threshold(300_000)
    # Unwinding closes the index, as it does after Ctrl-C. The status is the one that a shell reports for the signal.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    from bm25db import cli

    try:
        cli.main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
