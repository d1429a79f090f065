"""The templates' neutral C: parsed, resolved into a typed tree, tidied, and printed by dialect."""
