"""Null laws, and p-values from them."""
