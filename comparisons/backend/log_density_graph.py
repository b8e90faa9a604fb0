"""The part of a log density that depends on the unknowns, as NumPy programs and as machine code."""

import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Constant, Variable, clone_replace
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import Elemwise

from .batch_program import BatchProgram
from .cache import compute_signature, get_or_create, graph_work
from .errors import CompilationError
from .interpreter import Program
from .numba_adapter import compile_with_numba, compiling
from .rewrites import find_dependants, is_tensor, rebuild, stabilise

# nutpie can neither start nor adapt where the gradient is zero, so it gets a weak force towards the centre there.
# NUTS keeps its target with any force that depends on the position alone, since it weights points by their density.
_PLATEAU_STIFFNESS = 0.3
_PLATEAU_FORCE = 1e-9  # nonzero at the centre itself


class LogDensityGraph:
    """log p(z, k; inputs) for continuous z and discrete k, as the sum of any of the `terms`.

    Its programs take (z, k, one boolean for each term, *inputs), where z and k have a leading batch axis.
    """

    compiling = staticmethod(compiling)

    def __init__(self, z: Variable, k: Variable, inputs: list[Variable], terms: list[Variable]) -> None:
        self._z, self._k, self._inputs = z, k, inputs
        self._included = [pt.scalar(dtype="bool") for _ in terms]
        self._total = pt.add(*(pt.switch(flag, term, 0.0) for flag, term in zip(self._included, terms, strict=True)))
        self._compiled: dict[bool, Callable[..., Any] | CompilationError] = {}
        self.value = BatchProgram([z, k], [*self._included, *inputs], [self._total])

    @cached_property
    def _gradient_outputs(self) -> list[Variable] | None:
        with graph_work(), warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # some of PyMC's operations use a deprecated interface
            try:
                gradient = pt.grad(self._total, self._z, disconnected_inputs="ignore")
                return stabilise(clone_replace([self._total, gradient]))
            except Exception:  # operations report a missing derivative by many types of exception
                return None

    @cached_property
    def value_and_gradient(self) -> BatchProgram | None:
        """None if PyTensor cannot differentiate the graph."""
        if self._gradient_outputs is None:
            return None
        return BatchProgram([self._z, self._k], [*self._included, *self._inputs], self._gradient_outputs)

    def compiled(self, rotated: bool) -> Callable[..., Any]:
        """(*inputs, centre, basis, u) -> log density and gradient in u, where z = centre + basis u.

        The basis is a matrix if `rotated`, and otherwise its diagonal. The model must have no discrete variable.

        Raises:
            CompilationError: The graph has no gradient, or Numba cannot compile it.
        """
        with graph_work():
            if rotated not in self._compiled:
                try:
                    self._compiled[rotated] = self._compile(rotated)
                except CompilationError as error:
                    self._compiled[rotated] = error
            result = self._compiled[rotated]
        if isinstance(result, CompilationError):
            raise CompilationError(*result.args) from result
        return result

    def _compile(self, rotated: bool) -> Callable[..., Any]:
        if self._gradient_outputs is None:
            raise CompilationError("the log density has no gradient")
        u, centre = self._z.type(), self._z.type()
        basis = pt.tensor(shape=self._z.type.shape * 2 if rotated else self._z.type.shape)
        replacements = {flag: pt.constant(np.True_) for flag in self._included}
        replacements[self._k] = pt.constant(np.zeros(0, dtype="int64"))
        replacements[self._z] = centre + (basis @ u if rotated else basis * u)
        value, gradient = rebuild(self._gradient_outputs, replacements)
        gradient = gradient @ basis if rotated else gradient * basis
        gradient = pt.switch(pt.eq(gradient, 0), -_PLATEAU_STIFFNESS * u - _PLATEAU_FORCE, gradient)
        return compile_with_numba([*self._inputs, centre, basis, u], [value, gradient])


def split_log_density(
    z: Variable, k: Variable, numbers: list[Variable], terms: list[Variable]
) -> tuple[Program, LogDensityGraph]:
    """A program for all in `terms` that depends on `numbers` alone, and the kernel that takes its results.

    The first runs once for each data set. The kernel does not know the data's length or the numbers'
    types, so models that differ in those still share it.
    """
    of_unknowns = find_dependants(terms, [z, k])
    of_numbers = find_dependants(terms, numbers)
    hoisted: dict[Variable, Variable] = {}
    as_floats: dict[Variable, Variable] = {}

    def hoist(variable: Variable, *, as_float: bool = False) -> Variable:
        """The input or constant of the kernel that stands for `variable`."""
        if variable in of_unknowns or isinstance(variable, Constant):
            return variable
        if variable not in of_numbers:
            return variable.type.make_constant(Program([], [variable])()[0])
        if not is_tensor(variable):
            node = variable.owner
            return node.op.make_node(*map(hoist, node.inputs)).outputs[variable.index]
        if as_float:
            variable = as_floats.setdefault(variable, variable.astype("float64"))
        shape = [1 if length == 1 else None for length in variable.type.shape]
        return hoisted.setdefault(variable, pt.tensor(dtype=variable.dtype, shape=shape))

    copies: dict[Variable, Variable] = {}
    for node in toposort(terms):
        if node.outputs[0] not in of_unknowns:
            continue
        # Integers enter float arithmetic as floats, so that a prior_shape of 2 or 2.5 gives one kernel.
        is_float_arithmetic = isinstance(node.op, Elemwise) and node.outputs[0].dtype == "float64"
        inputs = [
            copies[v] if v in copies else hoist(v, as_float=is_float_arithmetic and v.dtype == "int64")
            for v in node.inputs
        ]
        if hasattr(node.op, "inner_inputs"):  # an inner graph needs the static shapes that it was built for
            inputs = [_restore_shape(new, old) for new, old in zip(inputs, node.inputs, strict=True)]
        copies.update(zip(node.outputs, node.clone_with_new_inputs(inputs, strict=False).outputs, strict=True))
    terms = [copies[term] if term in copies else hoist(term) for term in terms]

    inputs = list(hoisted.values())
    kernel = get_or_create(compute_signature(terms, [z, k, *inputs]), lambda: LogDensityGraph(z, k, inputs, terms))
    return Program(numbers, list(hoisted)), kernel


def _restore_shape(new: Variable, old: Variable) -> Variable:
    return pt.specify_shape(new, old.type.shape) if is_tensor(old) and not old.type.is_super(new.type) else new
