"""Choosing a kernel for some tensors, and how it is to read them. Their shapes must be valid."""
