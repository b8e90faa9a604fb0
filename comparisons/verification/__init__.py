"""Selects the methods that each claim needs, and turns their estimates into verdicts."""
