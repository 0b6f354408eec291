"""Covariance structures over a subject's occasions, for any family that has subjects."""
