"""Which parameters of a fitted mixture the data determine."""
