"""What Python programs call: compile, generate, build and explain."""
