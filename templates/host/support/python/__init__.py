"""Support files for the Python stubs. `opsmith generate` copies them beside the stubs."""
