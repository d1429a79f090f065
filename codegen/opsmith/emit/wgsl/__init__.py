"""Printing the statement tree as WGSL. docs/architecture.md has the steps."""
