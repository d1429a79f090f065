"""Reading specs as people type them, and the keys that every op shares."""
