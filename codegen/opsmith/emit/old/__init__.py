"""The writer of the templates that are not yet in plain C."""
