"""The ops and their keys, for people and for editors."""

from __future__ import annotations

from typing import Any

from opsmith.dtypes import DTYPES
from opsmith.ops import MODELS
from opsmith.spec.fields import MAX_RANK
from opsmith.spec.keys import KernelKeys
from opsmith.spec.reader import FORMAT


def _one_or_list(item: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": [item, {"type": "array", "items": item}]}


_SIZE = {"type": ["integer", "string"]}
_SIZES = _one_or_list(_SIZE)
_FLAG = {"enum": [True, False, 0, 1]}
_RANK = {"type": "integer", "minimum": 0, "maximum": MAX_RANK}
_WHOLE = {"type": "integer", "minimum": 0}


def _word(*examples: str) -> dict[str, Any]:
    """Suggested and not enforced, since any letter case and several spellings are read."""
    return {"type": "string", "examples": list(examples)}


# A key that is not here is still listed, with no description.
_GLOSSARY: dict[str, tuple[str, dict[str, Any]]] = {
    "name": (
        "a C identifier, unique in the file",
        {"type": "string", "pattern": r"^[A-Za-z_]\w*$"},
    ),
    "shape": ("the main tensor's extents: numbers, or names of run-time values", _SIZES),
    "rank": ("in place of shape: this many run-time extents", _RANK),
    "max_rank": ("in place of shape: any rank up to this", _RANK),
    "dtype": (
        "an element type or a size class; a list makes a kernel for each",
        _one_or_list(_word(*DTYPES)),
    ),
    "index_width": (
        "bits of offset arithmetic: 32, 64 or auto",
        _SIZE | {"examples": [32, 64, "auto"]},
    ),
    "coalesce": (
        "whether dims merge, or the groups that do",
        {"type": ["boolean", "integer", "array"]},
    ),
    "thread_work": (
        "elements that a work-item handles in a step",
        _WHOLE | {"minimum": 1, "maximum": 64},
    ),
    "knobs": (
        "other settings that explain lists",
        {"type": "object", "additionalProperties": _WHOLE},
    ),
    "deterministic": ("the same bits on every run", _FLAG),
    "examples": ("run-time values to validate, time and tune", _one_or_list({"type": "object"})),
    "nodes": ("model nodes that the kernel serves", _one_or_list({"type": "string"})),
    "views": ("strides in elements, by input", {"type": "object", "additionalProperties": _SIZES}),
    "axis": ("the indexed dim; with max_rank, may be a name", _SIZE),
    "indices_shape": ("the indices' extents", _SIZES),
    "index_dtype": ("the indices' integer type", _one_or_list(_word("int64", "int32"))),
    "reduction": ("how values combine", _one_or_list(_word("add", "sum", "mean", "min", "max"))),
    "include_self": ("whether the data takes part where an update lands", _FLAG),
    "axes": ("the reduced dims, by default all; with max_rank, may be a name", _SIZES),
    "keepdims": ("keep each reduced dim as 1", _FLAG),
    "select_last_index": ("arg* picks the last of equal winners", _FLAG),
    "correction": ("var divides by n minus this", _WHOLE),
    "kernel_shape": ("taps along each spatial axis", _SIZES),
    "strides": ("steps between windows", _SIZES),
    "dilations": ("steps between taps", _SIZES),
    "pads": ("all beginnings, then all ends", _SIZES),
    "auto_pad": ("in place of pads", _word("notset", "same_upper", "same_lower", "valid")),
    "output_shape": ("in place of a window: adaptive pooling", _SIZES),
    "ceil_mode": ("round the number of windows up", _FLAG),
    "layout": ("the order of dims in memory", _word("nchw", "nhwc", "nchw8c", "nchw16c")),
    "post_ops": (
        "element-wise steps before the one rounding",
        _one_or_list({"type": ["object", "string"]}),
    ),
    "indices": ("which indices of the maxima to return", _word("none", "plane", "flat")),
    "storage_order": ("1 makes flat indices column-major", _FLAG),
    "count_include_pad": ("an average counts the padding", _FLAG),
    "p": ("the norm's power", {"type": "number", "exclusiveMinimum": 0}),
    "weights_shape": ("[outputs, channels per group, taps...]", _SIZES),
    "group": ("how many groups the channels form; may be a name", _SIZE),
    "bias": ("take a bias as the third input", _FLAG),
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
                (key, "required" if field.is_required() else shown, _GLOSSARY.get(key, ("",))[0])
            )
    return rows


def schema() -> dict[str, Any]:
    """A JSON Schema of a spec, with keys in lower case."""
    keys = {key: {"description": about, **form} for key, (about, form) in _GLOSSARY.items()}
    keys = {key: keys.get(key, {}) for model in MODELS.values() for key in model.model_fields}
    by_op = [
        {
            "if": {"properties": {"op": {"const": op}}},
            "then": {"propertyNames": {"enum": list(model.model_fields)}},
        }
        for op, model in MODELS.items()
    ]
    kernel = {
        "type": "object",
        "required": ["name", "op", "dtype"],
        "properties": keys | {"op": _word(*MODELS)},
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
