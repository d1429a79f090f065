"""Users' expressions: reading them into trees, and working them out in NumPy."""
