"""Columns that are jointly t or skew-t."""
