"""Measurements of speed, memory and calibration. docs/ records their results."""
