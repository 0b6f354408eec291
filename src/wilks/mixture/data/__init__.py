"""From the caller's table to the rows that a fit works on."""
