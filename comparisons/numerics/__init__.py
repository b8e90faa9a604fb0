"""Numerical algorithms on arrays and callables."""
