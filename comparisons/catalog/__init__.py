"""Named cases: the built-in models and the statements of the theory."""
