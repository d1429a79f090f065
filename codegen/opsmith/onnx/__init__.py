"""Meeting other tools where they are."""
