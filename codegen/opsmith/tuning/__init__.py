"""Tuning files: their format, and applying them to plans. `tune` makes them."""
