"""Limits of detection, floors and ceilings: a value at one stands for anything beyond it."""
