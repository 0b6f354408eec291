"""Several blocks over different columns, independent within a component."""
