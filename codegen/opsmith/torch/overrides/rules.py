"""Where Opsmith is faster than PyTorch on a CPU. scripts/torch_rules.py times both sides."""

# The fewest elements for which a call pays.
_LEAST = dict.fromkeys(
    ["gather", "index_select", "scatter", "embedding", "bag", "segment", "pool", "columns"], 0
)


def pays(kind: str, elements: int) -> bool:
    return elements >= _LEAST[kind]


def serve_everything() -> None:
    """For timing and testing."""
