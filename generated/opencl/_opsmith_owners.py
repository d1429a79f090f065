# SPDX-License-Identifier: MIT
"""What an array's owner knows and its memory does not show: masks, lazy signs and gradients."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np


def is_torch(array: Any) -> bool:
    return isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ()))


def refuse_masked(array: Any, name: str) -> None:
    """NumPy's masked arrays, and others such as Astropy's, unless nothing is masked."""
    if hasattr(type(array), "mask") and np.count_nonzero(array.mask):
        raise TypeError(f"{name} has masked elements, which a kernel cannot skip: fill them first")


def refuse_unreadable(tensor: Any, name: str) -> None:
    """A PyTorch tensor whose elements are not simply what its memory holds."""
    if problem := _why_unreadable(tensor):
        raise TypeError(f"{name} cannot use a tensor {problem}")


def _why_unreadable(tensor: Any) -> str | None:
    torch = sys.modules["torch"]
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return f"of type {type(tensor).__name__}, which has ops of its own: pass a plain one"
    if tensor.layout is not torch.strided or tensor.is_nested:
        return "that is sparse, nested or opaque: pass a dense one"
    if tensor.is_quantized:
        return "that is quantised: pass tensor.dequantize()"
    if tensor.is_neg():
        return "whose negative bit is set: pass tensor.resolve_neg()"
    if tensor.is_conj():
        return "whose conjugate bit is set: pass tensor.resolve_conj()"
    try:
        storage = tensor.data_ptr() - tensor.storage_offset() * tensor.element_size()
    except RuntimeError:
        return "inside a transform such as vmap: use opsmith.torch"
    if storage <= 0 and tensor.numel():
        return "that has no memory, as a lazy zero or a freed one has none"
    return None


def refuse_gradient(tensor: Any, name: str) -> None:
    """A PyTorch tensor whose use autograd would have to record."""
    torch = sys.modules["torch"]
    backward = tensor.requires_grad and torch.is_grad_enabled()
    if backward or torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        raise TypeError(f"{name} records no gradient: pass tensor.detach(), or use opsmith.torch")


def note_written(arrays: Iterable[Any]) -> None:
    """Has autograd refuse a backward pass that needs what a tensor held before."""
    for array in arrays:
        if is_torch(array) and not array.is_inference():
            sys.modules["torch"].autograd.graph.increment_version(array)
