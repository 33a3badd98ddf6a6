"""Quantised fields, which are views of ordinary fields of words."""
