"""The command line's worker processes and output files."""
