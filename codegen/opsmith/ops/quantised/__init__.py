"""Rows of quantised values, which gathers, scatters and segments share."""
