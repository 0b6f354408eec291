"""Gaussian components under the 14 covariance models."""
