"""The ops and their keys, for people and for editors."""

from __future__ import annotations

from typing import Any

from pydantic.fields import FieldInfo

from opsmith.ops import MODELS
from opsmith.spec.forms import word
from opsmith.spec.keys import KernelKeys
from opsmith.spec.reader import FORMAT

PURPOSES = {
    "gather_elements": "one element for each index",
    "scatter_elements": "the data, with one update for each index",
    "gather_elements_grad": "the gradient of gather_elements",
    "gather": "a whole slice for each index",
    "scatter": "the data, with a slice updated for each index",
    "gather_grad": "the gradient of gather",
    "gather_nd": "a slice for each tuple of coordinates",
    "scatter_nd": "the data, with a slice updated for each tuple",
    "gather_nd_grad": "the gradient of gather_nd",
    "reduce": "a sum, a maximum, a norm or your own, over axes",
    "segment_reduce": "a reduction of each run of rows, or of each bag",
    "segment_reduce_grad": "the gradient of segment_reduce by its data",
    "segment_weights_grad": "the gradient of segment_reduce by its weights",
    "segment_softmax": "the softmax of each run of rows",
    "segment_softmax_grad": "the gradient of segment_softmax",
    "col2im": "the image that columns add up to",
    "im2col": "each window of an image as a column",
    "max_pool": "each window's maximum",
    "avg_pool": "each window's average",
    "lp_pool": "each window's norm",
    "max_pool_grad": "the gradient of max_pool",
    "avg_pool_grad": "the gradient of avg_pool",
    "lp_pool_grad": "the gradient of lp_pool",
    "conv": "a direct convolution",
    "conv_transpose": "a transposed convolution, or the gradient of conv",
    "resize": "an image at another size",
    "resize_grad": "the gradient of resize",
    "grid_sample": "an image's values at a grid of coordinates",
    "grid_sample_grad": "the gradients of grid_sample, by the image and by the grid",
}


def own_keys(op: str) -> list[str]:
    return [key for key in MODELS[op].model_fields if key not in KernelKeys.model_fields]


def describe_keys(op: str) -> list[tuple[str, str, str]]:
    """Each key with its default and its meaning."""
    rows = []
    for key, field in MODELS[op].model_fields.items():
        default = (
            field.default[0]
            if isinstance(field.default, tuple) and field.default
            else field.default
        )
        shown = "" if default in (None, (), {}) else str(default).lower()
        if key != "op":
            rows.append(
                (key, "required" if field.is_required() else shown, field.description or "")
            )
    return rows


def _described(field: FieldInfo) -> dict[str, Any]:
    form = field.json_schema_extra
    return {"description": field.description, **form} if isinstance(form, dict) else {}


def schema() -> dict[str, Any]:
    """A JSON Schema of a spec, with keys in lower case."""
    # An op's own keys are described under that op, since two ops may differ about one.
    keys: dict[str, Any] = {key: {} for model in MODELS.values() for key in model.model_fields}
    keys |= {key: _described(field) for key, field in KernelKeys.model_fields.items()}
    by_op = [
        {
            "if": {"properties": {"op": {"const": op}}},
            "then": {
                "propertyNames": {"enum": list(model.model_fields)},
                "properties": {key: _described(model.model_fields[key]) for key in own_keys(op)},
            },
        }
        for op, model in MODELS.items()
    ]
    kernel = {
        "type": "object",
        "required": ["name", "op", "dtype"],
        "properties": keys | {"op": word(*MODELS)},
        "additionalProperties": False,
        "allOf": by_op,
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Opsmith spec",
        "type": "object",
        "required": ["kernel"],
        "properties": {
            "format": {"const": FORMAT},
            "prefix": {"type": "string", "description": "replaces opsmith in the C interface"},
            "kernel": {"type": "array", "items": kernel},
        },
        "additionalProperties": False,
    }
