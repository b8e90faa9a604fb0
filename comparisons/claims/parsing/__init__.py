"""Reads the arguments of `compare` and users' draws, and rejects invalid input."""
