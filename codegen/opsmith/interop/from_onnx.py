"""The former name of `opsmith.onnx.from_onnx`."""

from opsmith.onnx.from_onnx import *  # noqa: F403
