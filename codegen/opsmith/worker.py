"""Running a function in another process, so that a crash or a hang is only a result."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from multiprocessing.connection import Connection, Pipe
from queue import SimpleQueue
from typing import Any

from opsmith.errors import OpsmithError


class WorkerDiedError(Exception):
    def __init__(self, hung: bool, message: str, last_step: tuple[Any, ...]) -> None:
        super().__init__(message)
        self.hung = hung
        self.last_step = last_step


class DeviceLostError(Exception):
    """Raised in a worker after a driver's error, which may leave the context dead for good."""


class Worker:
    """A child process that is started on first use, and again after it dies."""

    def __init__(self, prefix: Sequence[str] = (), environment: Mapping[str, str] | None = None):
        self._prefix = prefix
        self._environment = {**os.environ, **(environment or {})}
        self._process: subprocess.Popen[bytes] | None = None
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `close`)
        self._read_up_to = 0

    def call(self, function: Callable[..., Any], *arguments: Any, patience: float) -> Any:
        """`function` gets one more argument to announce its steps, each allowed `patience` s."""
        if self._process is None:
            self._start()
        last_step: tuple[Any, ...] = ()
        try:
            self._pipe.send((function, arguments))
            while self._pipe.poll(patience):
                kind, payload = self._pipe.recv()
                if kind == "result":
                    return payload
                if kind == "error":
                    raise payload
                if kind == "lost":
                    self._stop(grace=0)
                    raise WorkerDiedError(False, payload, last_step)
                last_step = payload
        except (EOFError, ConnectionError):
            status = self._stop(grace=10)
            how = signal.Signals(-status).name if status < 0 else f"exit status {status}"
            raise WorkerDiedError(False, f"it crashed with {how}", last_step) from None
        self._stop(grace=0)
        raise WorkerDiedError(True, f"it hung for {patience:g} s", last_step)

    def new_output(self) -> str:
        """What the child has printed since this was last called."""
        size = os.fstat(self._log.fileno()).st_size
        text = os.pread(self._log.fileno(), min(size - self._read_up_to, 1 << 20), self._read_up_to)
        self._read_up_to = size
        return text.decode(errors="replace")

    def restart(self) -> None:
        """The next call gets a new process."""
        if self._process is not None:
            self._stop(grace=0)

    def close(self) -> None:
        self.restart()
        self._log.close()

    def _start(self) -> None:
        self._pipe, theirs = Pipe()
        entry = f"from {__name__} import serve; serve({theirs.fileno()})"
        with theirs:
            self._process = subprocess.Popen(
                [*self._prefix, sys.executable, "-c", entry],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env=self._environment,
            )

    def _stop(self, grace: float) -> int:
        assert self._process is not None
        process, self._process = self._process, None
        self._pipe.close()
        try:
            return process.wait(grace)
        except subprocess.TimeoutExpired:
            process.kill()
            return process.wait()


Borrow = Callable[[], AbstractContextManager[Worker]]


@contextmanager
def lent(workers: Sequence[Worker]) -> Iterator[Borrow]:
    """Gives threads a way to borrow an idle one of these, and closes them all at the end."""
    idle: SimpleQueue[Worker] = SimpleQueue()
    for worker in workers:
        idle.put(worker)

    @contextmanager
    def borrow() -> Iterator[Worker]:
        worker = idle.get()
        try:
            yield worker
        finally:
            idle.put(worker)

    try:
        yield borrow
    finally:
        for worker in workers:
            worker.close()


def serve(descriptor: int) -> None:
    os.environ.pop("LD_PRELOAD", None)  # a checker is for this process, and not for its compilers
    pipe: Connection[Any, Any] = Connection(descriptor)
    while True:
        try:
            function, arguments = pipe.recv()
        except (EOFError, ConnectionError, KeyboardInterrupt):
            return
        try:
            pipe.send(("result", function(*arguments, lambda *step: pipe.send(("step", step)))))
        except DeviceLostError as error:
            pipe.send(("lost", str(error)))
        except OpsmithError as error:
            pipe.send(("error", error))
        except Exception:
            pipe.send(("error", RuntimeError(traceback.format_exc())))
