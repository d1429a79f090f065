"""The released home of `opsmith.worker`."""

from opsmith.worker import DeviceLostError, Worker, WorkerDiedError, serve

__all__ = ["DeviceLostError", "Worker", "WorkerDiedError", "serve"]
