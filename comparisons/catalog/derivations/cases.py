"""Every statement, in teaching order."""

from . import bayes, filters, gaussian, losses, slips
from .statement import Statement

CASES = [
    value
    for topic in (bayes, losses, gaussian, filters, slips)
    for value in vars(topic).values()
    if isinstance(value, Statement)
]
