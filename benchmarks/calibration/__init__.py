"""Simulations of size and power. Run each as `python -m benchmarks.calibration.NAME`."""
