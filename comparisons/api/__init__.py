"""The public functions on one model: argument checks and wiring."""
