"""The registry of the methods that solve an independent block, in the order in which they are tried."""

from .elimination import fit_elimination
from .gaussian import fit_gaussian
from .method import ReferenceMethod
from .quadrature.method import fit_quadrature

METHODS: tuple[ReferenceMethod, ...] = (fit_gaussian, fit_elimination, fit_quadrature)
