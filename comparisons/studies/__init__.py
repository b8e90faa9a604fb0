"""Checks over many data sets: estimators against the model, and simulation-based calibration."""
