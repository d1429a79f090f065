"""Runs unmodified CUDA source on the CPU. It checks results, and says nothing of speed."""
