"""Nulls made by shuffling real data, and effects planted in it, beside other packages."""
