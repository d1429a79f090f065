"""A process that ends with `enable()` left on."""

import subprocess
import sys

# PyTorch's own sum of these ones stops at 256, so the answer shows who served the call.
START = """
import atexit, threading

atexit.register(lambda: handler())  # before PyTorch's own, so it runs after them
import torch, opsmith.torch

opsmith.torch.enable()
grad, rows = torch.ones(4096, 64, dtype=torch.bfloat16), torch.zeros(4096, dtype=torch.long)

def summed():
    return int(torch.ops.aten.embedding_dense_backward(grad, rows, 2, -1, False)[0, 0])
"""


def output_of(program):
    command = [sys.executable, "-u", "-c", START + program]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0 and "Error" not in done.stderr, done.stderr
    return done.stdout.splitlines()


def test_exit_handlers_are_served_and_finalisers_get_pytorch():
    program = """
def handler():
    print(summed(), int(opsmith.torch.index_select(grad, 0, rows[:2]).sum()))

class Finalised:
    def __del__(self):
        handler()

finalised = Finalised()
"""
    assert output_of(program) == ["4096 128", "256 128"]


def test_a_daemon_thread_is_served_and_may_be_in_a_call_at_the_end():
    program = """
import time
from opsmith.torch import enabling

exiting, in_a_call = threading.Event(), threading.Event()

def slowly(arguments):
    in_a_call.set()
    for _ in range(200):
        time.sleep(0.001)
    print("left", flush=True)
    return describe(arguments)

def work():
    exiting.wait()
    print(summed())
    enabling.describe = slowly
    summed()

def handler():
    exiting.set()
    assert in_a_call.wait(300)

describe = enabling.describe
threading.Thread(target=work, daemon=True).start()
"""
    assert output_of(program) == ["4096", "left"]
