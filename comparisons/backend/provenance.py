"""Tell the operations that PyMC and PyTensor define from those that run a user's Python code.

A user's function can read globals, closures and shared variables, so two operations that compare equal may compute
different things. Nothing that is derived from such an operation may be cached.
"""

import sys
from collections.abc import Iterable, Mapping
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any

from pymc.logprob.abstract import MeasurableOp, _icdf, _logccdf, _logcdf, _logprob
from pymc.logprob.transforms import Transform
from pytensor.compile import SharedVariable
from pytensor.graph import Op, Variable
from pytensor.graph.op import HasMultipleInnerGraph
from pytensor.graph.traversal import toposort

_LIBRARIES = frozenset({"builtins", "numpy", "pymc", "pytensor"})
# The operations in `bayesverify.models` have no state.
_OPERATION_LIBRARIES = _LIBRARIES | {__name__.partition(".")[0]}
_DISPATCHERS = (_logprob, _logcdf, _logccdf, _icdf)
_PRIMITIVES = frozenset({type(None), bool, int, float, str})


def _get_package(module_name: str | None) -> str:
    return (module_name or "").partition(".")[0]


def _is_static_library_class(cls: type) -> bool:
    """False for a class that a library creates at run time around a user's functions, as `CustomDist` does."""
    is_module_level = getattr(sys.modules.get(cls.__module__), cls.__name__, None) is cls
    return is_module_level and _get_package(cls.__module__) in _OPERATION_LIBRARIES


def _is_from_library(item: Any) -> bool:
    """Whether a library defines `item` itself, whatever it refers to."""
    match item:
        case Op() | Transform():
            return _is_static_library_class(type(item))
        case FunctionType():
            return _get_package(item.__globals__.get("__name__")) in _LIBRARIES
        case type():
            return _get_package(item.__module__) in _LIBRARIES
        case SharedVariable():
            return False
        case partial():
            return True
    return _get_package(type(item).__module__) in _LIBRARIES


def _list_graph_items(outputs: Iterable[Variable]) -> list[Any]:
    nodes = list(toposort(outputs))
    shared = [variable for node in nodes for variable in node.inputs if isinstance(variable, SharedVariable)]
    return [*(node.op for node in nodes), *shared]


def _is_empty(cell: CellType) -> bool:
    try:
        _ = cell.cell_contents
    except ValueError:
        return True
    return False


def _list_references(item: Any) -> Iterable[Any]:
    """The objects on which the behaviour of `item` depends."""
    match item:
        case Op():
            references = list(vars(item).values())
            if isinstance(item, MeasurableOp):
                references += [dispatcher.dispatch(type(item)) for dispatcher in _DISPATCHERS]
            if isinstance(item, HasMultipleInnerGraph):
                references += _list_graph_items(v for graph in item.inner_graphs.values() for v in graph.outputs)
            return references
        case Transform():
            return vars(item).values()
        case Variable():
            return _list_graph_items([item])
        case FunctionType():
            return [cell.cell_contents for cell in item.__closure__ or () if not _is_empty(cell)]
        case MethodType():
            return [item.__func__, item.__self__]
        case partial():
            return [item.func, item.args, item.keywords]
        case Mapping():
            return item.values()
        case list() | tuple() | set() | frozenset():
            return item
    return ()


def are_library_defined(ops: Iterable[Op]) -> bool:
    """Whether `ops` reach no user code and no shared variable by attributes, inner graphs or registered densities."""
    pending: list[Any] = list(ops)
    visited: dict[int, Any] = {}  # holds each object, so that its id is not reused
    while pending:
        item = pending.pop()
        if type(item) in _PRIMITIVES or id(item) in visited:
            continue
        visited[id(item)] = item
        if not _is_from_library(item):
            return False
        pending.extend(_list_references(item))
    return True
