"""What was derived or compiled from a graph, kept by the graph's signature."""

import gc
import hashlib
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pytensor
from cachetools import LRUCache
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import toposort
from scipy import sparse

from .provenance import are_library_defined

_MAX_ENTRIES = 128  # a model takes two: its graph and its kernel

_lock = threading.RLock()
_entries: LRUCache[Hashable, Any] = LRUCache(maxsize=_MAX_ENTRIES)


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def graph_work() -> Iterator[None]:
    """The context in which to build or rewrite a graph.

    PyTensor's rewrites are not thread-safe, would run a C compiler for seconds to fold a constant, and would round
    new constants to the caller's `floatX`. They also allocate enough objects to start a full garbage collection, which
    with PyMC loaded takes as long as a whole comparison. A stack trace for each new variable would add a tenth.
    """
    flags = pytensor.config.change_flags(cxx="", floatX="float64", traceback__limit=0)
    with _lock, _pause_garbage_collection(), flags:
        yield


def get_or_create[T](key: Hashable | None, create: Callable[[], T]) -> T:
    """The cached result of `create()` for `key`. With a `key` of None, nothing is read or stored."""
    with graph_work():
        if key is None:
            return create()
        if key not in _entries:
            _entries[key] = create()
        return _entries[key]


def _hash_array(array: Any) -> Hashable:
    return array.shape, hashlib.blake2b(np.ascontiguousarray(array).tobytes()).digest()


def _hash_constant(constant: Constant) -> Hashable:
    """PyTensor's own signature compares sparse matrices only to a tolerance."""
    data = constant.data
    if sparse.issparse(data):
        return constant.type, data.shape, *map(_hash_array, (data.data, data.indices, data.indptr))
    return constant.type, _hash_array(data) if isinstance(data, np.ndarray) else constant.signature()


def compute_signature(outputs: Sequence[Variable], inputs: Sequence[Variable]) -> Hashable | None:
    """A key that is equal for two graphs only if they are the same function of `inputs`.

    None if no key can guarantee that: the graph runs a user's code, or has a leaf that is neither input nor constant.
    """
    nodes = list(toposort(outputs, blockers=inputs))
    identifiers: dict[Variable, Hashable] = {
        variable: index for index, variable in enumerate([*inputs, *(v for node in nodes for v in node.outputs)])
    }
    leaves = {*outputs, *(variable for node in nodes for variable in node.inputs)} - identifiers.keys()
    if not all(isinstance(leaf, Constant) for leaf in leaves) or not are_library_defined(node.op for node in nodes):
        return None
    identifiers |= {leaf: _hash_constant(leaf) for leaf in leaves}
    signature: Any = (
        tuple(variable.type for variable in inputs),
        tuple((type(node.op), node.op, *(identifiers[variable] for variable in node.inputs)) for node in nodes),
        tuple(identifiers[variable] for variable in outputs),
    )
    return signature
