# SPDX-License-Identifier: MIT
"""What every CUDA call on tensors needs of PyTorch, looked up once."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np


class Torch:
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self.plain_types = torch.Tensor, torch.nn.Parameter
        self.forward_ad = torch.autograd.forward_ad
        self.uint8 = torch.uint8
        # The public ways of these two are slow. The second takes a device, and gives a handle.
        self.note_written: Callable[[Sequence[Any]], None] = getattr(
            torch._C, "_increment_version", torch.autograd.graph.increment_version
        )
        self.current_stream: Callable[[int], int] = getattr(
            torch._C, "_cuda_getCurrentRawStream", self._public_stream
        )

    def _public_stream(self, device: int) -> int:
        return int(self._torch.cuda.current_stream(device).cuda_stream)


@cache
def pytorch() -> Torch:
    """Only once it has been imported."""
    return Torch(sys.modules["torch"])


@cache
def torch_dtype(dtype: np.dtype[Any]) -> Any:
    return getattr(sys.modules["torch"], dtype.name)
