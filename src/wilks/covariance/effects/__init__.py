"""Tests and intervals for the mean: coefficients, contrasts and marginal means."""
