"""Mixtures given as a list of components of any kind, whose parameters may be fixed."""
