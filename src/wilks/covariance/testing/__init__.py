"""Tests between fits: how they nest, and their null laws."""
