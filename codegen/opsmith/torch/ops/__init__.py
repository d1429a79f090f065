"""The custom ops, as `torch.ops.opsmith`. Their arguments must be valid."""
