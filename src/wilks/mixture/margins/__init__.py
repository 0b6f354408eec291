"""Replicates that keep the observed values of their columns."""
