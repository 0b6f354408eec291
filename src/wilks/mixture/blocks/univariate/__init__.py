"""Components built from one law for a column: counts, items, lists with fixed parameters."""
