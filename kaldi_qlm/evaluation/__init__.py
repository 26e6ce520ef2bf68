"""Counting errors, and comparing decodes."""
