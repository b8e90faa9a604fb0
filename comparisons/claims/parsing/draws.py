"""Reads the draws of any sampler into arrays of shape (chain, draw, ...)."""

import os
from collections.abc import Mapping
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from ....closed_form import validation as valid
from ....closed_form.validation import Array, InputError
from ...core.space import ParameterSpace
from .chain_layout import require_independent_chains
from .labels import align_labels
from .values import has_same_layout, split_complex

_SAMPLE_DIMS = ("chain", "draw")


def _load_netcdf(argument: str, path: Path) -> Any:
    import xarray

    if not path.is_file():
        raise InputError(f"{argument}: there is no file {path}")
    try:
        with xarray.open_datatree(path) as tree:
            return (tree["posterior"] if "posterior" in tree.children else tree).to_dataset().load()
    except (OSError, ValueError) as error:
        raise InputError(f"{argument}: {path} is not a netCDF file of draws") from error


class SuppliedDraws:
    """A user's draws.

    Args:
        idata: A DataTree, a Dataset, the path of a netCDF file, or a dict of (chain, draw, ...) arrays.
        argument: The name of `idata` in error messages.
    """

    def __init__(self, idata: Any, argument: str = "idata") -> None:
        self._argument = argument
        if isinstance(idata, str | os.PathLike):
            idata = _load_netcdf(argument, Path(idata))
        if not isinstance(idata, Mapping):
            raise InputError(
                f"{argument} must be a DataTree, a netCDF path or a dict of (chain, draw, ...) arrays, "
                f"not {type(idata).__name__}"
            )
        if "posterior" in idata and isinstance(idata["posterior"], Mapping):
            idata = idata["posterior"]
        self._values = dict(getattr(idata, "data_vars", idata))
        if not self._values:
            raise InputError(f"{argument} has no posterior draws")
        self.names = [str(name) for name in self._values]

    @property
    def variables(self) -> ParameterSpace:
        """The variables as the draws describe them, for a comparison without a model."""
        dims, labels = {}, {}
        for name, value in self._values.items():
            if set(_SAMPLE_DIMS) <= set(getattr(value, "dims", ())):
                dims[name] = [dim for dim in value.dims if dim not in _SAMPLE_DIMS]
                indexes = [list(value.indexes.get(dim, ())) for dim in dims[name]]
                # ArviZ gives an unlabelled axis the coordinates 0, 1, ...
                labels[name] = [None if index == list(range(len(index))) else index for index in indexes]
        complex_names = [name for name in self.names if self._is_complex(name)]
        return ParameterSpace(self.names, lambda name: self._read(name).shape[2:], (), dims, labels, complex_names)

    def _is_complex(self, name: str) -> bool:
        return getattr(getattr(self._values[name], "dtype", None), "kind", None) == "c"

    def _read(self, name: str, space: ParameterSpace | None = None, single_chain_ndim: int | None = None) -> Array:
        """One variable's draws, matched to `space` by label. A plain array of `single_chain_ndim` axes is one chain."""
        if name not in self._values:
            raise valid.unknown_name(self._argument, "variable", name, self.names)
        argument, value = f"{self._argument}[{name!r}]", self._values[name]
        if is_labelled := hasattr(value, "dims"):
            if not set(_SAMPLE_DIMS) <= set(value.dims):
                raise InputError(f"{argument} needs the dims chain and draw, but has {value.dims}")
            value = value.transpose(*_SAMPLE_DIMS, ...)
            if space is not None:
                value = align_labels(argument, value, name, space, len(_SAMPLE_DIMS))
        is_complex = self._is_complex(name) if space is None else name in space.complex_names
        array = split_complex(argument, np.asarray(value)) if is_complex else valid.finite(argument, value)
        if not is_labelled and array.ndim == single_chain_ndim:
            array = array[None]
        if array.ndim < 2 or array.size == 0:
            raise InputError(
                f"{argument} must have shape (chain, draw, ...), not {array.shape}; for one chain, pass draws[None]"
            )
        return array

    def _reshape(self, arrays: Mapping[str, Array], shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Array]:
        layouts = {array.shape[:2] for array in arrays.values()}
        if len(layouts) > 1:
            raise InputError(
                f"{self._argument}: the variables differ in their numbers of chains and draws: {sorted(layouts)}"
            )
        for name, array in arrays.items():
            is_flattened = array.shape[2:] == (prod(shapes[name]),)
            if not (is_flattened or has_same_layout(array.shape[2:], shapes[name])):
                raise InputError(
                    f"{self._argument}[{name!r}] has shape {array.shape}, "
                    f"but {name} needs (chain, draw, *{shapes[name]})"
                )
        return {name: array.reshape(*array.shape[:2], *shapes[name]) for name, array in arrays.items()}

    def select(self, shapes: Mapping[str, tuple[int, ...]], space: ParameterSpace | None = None) -> dict[str, Array]:
        """The draws of the variables in `shapes`, each of shape (chain, draw, *shape), from independent chains.

        Args:
            space: The model's variables, to whose dims and labels those of the draws are matched.
        """
        arrays = self._reshape({name: self._read(name, space) for name in shapes}, shapes)
        for name, array in arrays.items():
            require_independent_chains(f"{self._argument}[{name!r}]", array)
        return arrays

    def chains_of(self, shapes: Mapping[str, tuple[int, ...]], space: ParameterSpace | None = None) -> dict[str, Array]:
        """Like `select`, but a plain (draw, ...) array is one chain, and the chains may be dependent."""
        return self._reshape({name: self._read(name, space, len(shape) + 1) for name, shape in shapes.items()}, shapes)
