"""A signal's handler runs during a long native call, and ends it by raising."""

import os
import signal
import threading
from contextlib import contextmanager

import numpy as np
import pytest

import opsmith

ROWS, COLUMNS = 2**16, 2**18  # some seconds' work, in a megabyte
SPEC = {"op": "reduce", "reduction": "max", "rank": 2, "axes": [1], "dtype": "float32"}
SPEC |= {"map": "sqrt(x)", "views": {"x": [0, 1]}}
X = np.broadcast_to(np.full(COLUMNS, 4, np.float32), (ROWS, COLUMNS))


@contextmanager
def signalled(number, handler, out):
    """The signal comes again and again, from when the call has begun to write `out`."""
    done = threading.Event()

    def send():
        while not done.wait(0.01):
            if out.any():
                os.kill(os.getpid(), number)

    sender, before = threading.Thread(target=send), signal.signal(number, handler)
    sender.start()
    try:
        yield
    finally:
        signal.signal(number, signal.SIG_IGN)
        done.set()
        sender.join()
        signal.signal(number, before)


@pytest.mark.parametrize(
    "keywords",
    [{"threads": 1}, {"threads": 2}, {}, {"workspace": np.empty(2**24, np.uint8)}],
    ids=["alone", "two", "the host's", "not repeated"],
)
def test_a_handler_ends_a_call_only_by_raising(keywords):
    kernel, out, seen = opsmith.compile(SPEC, "native"), np.zeros((ROWS, 1), np.float32), []

    def patient(number, frame):
        signal.signal(number, signal.SIG_IGN)
        seen.append(kernel(X[:4], **keywords).sum())
        signal.signal(number, patient if len(seen) < 2 else signal.default_int_handler)

    kernel(X[:4])
    with pytest.raises(KeyboardInterrupt), signalled(signal.SIGINT, patient, out):
        kernel(X, out=out, **keywords)
    assert seen == [8, 8] and not out.all()
    assert (kernel(X[:64], **keywords) == 2).all()
