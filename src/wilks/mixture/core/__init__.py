"""EM, the search and the replicate loop, for any kind of component."""
