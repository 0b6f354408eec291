"""Compiled passes over blocks of genes, and running them on threads."""
