"""Allowances for floating-point rounding that several algorithms share."""

from ...closed_form.validation import EPS

# Relative errors. A log density is a sum of many rounded terms, and a position or a short formula has a few roundings.
SUM_ROUNDING = 64 * EPS
VALUE_ROUNDING = 8 * EPS
MIN_STEP_SPACINGS = 16  # floating-point numbers that a step must span for its length to have a correct digit
