"""Tests between mixtures: how they nest, and their null laws."""
