"""A static page that checks and times a spec's kernels in the visitor's browser."""

from opsmith.page.writing import write_page

__all__ = ["write_page"]
