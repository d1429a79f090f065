"""From ONNX models to specs."""
