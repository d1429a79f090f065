"""The released home of `opsmith.tuning.file`."""

from opsmith.tuning.file import FORMAT, Entry, merge, parsed, read_entries, store

__all__ = ["FORMAT", "Entry", "merge", "parsed", "read_entries", "store"]
