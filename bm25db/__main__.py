import gc
import signal


def main() -> None:
    """Collecting garbage among the imports, and again on exit, would take a fifth of a short command's time."""
    gc.set_threshold(300_000)
    from bm25db import cli

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Close the index, as after Ctrl-C.
    try:
        cli.main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
