"""What a child process of workers.py runs, and how the two talk: in pickles, over its standard input and output."""

import ctypes
import faulthandler
import os
import pickle
import signal
import sys
import threading
import traceback
from queue import SimpleQueue
from typing import IO, NoReturn

from bm25db.errors import Error

READY = b"bm25db is ready\n"
IDLE_SECONDS = 60.0  # A child that has no job for this long ends, and so gives back its memory.

_PR_SET_PDEATHSIG = 1


def send(pipe: IO[bytes], message: bytes) -> None:
    rest = memoryview(len(message).to_bytes(8) + message)
    while rest:
        rest = rest[pipe.write(rest) :]


def receive(pipe: IO[bytes]) -> bytes:
    return _read(pipe, int.from_bytes(_read(pipe, 8)))


def _read(pipe: IO[bytes], size: int) -> bytes:
    pieces = []
    while size:
        if not (piece := pipe.read(min(size, 1 << 16))):
            raise EOFError
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)


def serve() -> NoReturn:
    """Answer jobs until the parent ends, even if it is killed."""
    # The pipes move aside, so that a job can neither read from one nor print into the other.
    incoming, answers = os.fdopen(os.dup(0), "rb", 0), os.fdopen(os.dup(1), "wb", 0)
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, 0)
    os.dup2(2, 1)
    _crash_quietly()
    if sys.platform == "linux":  # This works even while a job holds the GIL, which `_listen` needs.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    jobs: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(incoming, jobs), daemon=True).start()
    try:
        answers.write(READY)
        while True:
            job, seconds = pickle.loads(jobs.get(timeout=IDLE_SECONDS))
            if seconds:  # This watchdog needs no GIL.
                faulthandler.dump_traceback_later(seconds, exit=True, file=null)
            answer = _answer(job)
            faulthandler.cancel_dump_traceback_later()
            send(answers, answer)
    finally:
        os._exit(0)


def _crash_quietly() -> None:
    """Without a dialog that waits for a click, or a core file that holds the document."""
    if sys.platform == "win32":
        import msvcrt

        msvcrt.SetErrorMode(msvcrt.SEM_FAILCRITICALERRORS | msvcrt.SEM_NOGPFAULTERRORBOX)
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _listen(incoming: IO[bytes], jobs: SimpleQueue[bytes]) -> None:
    try:
        while True:
            jobs.put(receive(incoming))
    finally:
        os._exit(0)


def _answer(job: bytes) -> bytes:
    """The job's result and its error, of which one is None."""
    try:
        return pickle.dumps((pickle.loads(job)(), None))
    except BaseException as error:  # A panic in Rust is no Exception.
        # A library's own class of error may not survive pickling, and would load that library into the parent.
        is_plain = isinstance(error, Error) or (isinstance(error, Exception) and type(error).__module__ == "builtins")
        sent = error if is_plain else RuntimeError(str(error) or repr(error))
        sent.add_note(f"In a child process:\n{traceback.format_exc()}")
        return pickle.dumps((None, sent))
    finally:
        if sys.stdout:
            sys.stdout.flush()
