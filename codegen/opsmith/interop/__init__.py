"""The former name of `opsmith.onnx`, which programs may still import."""
