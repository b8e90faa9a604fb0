"""The records that a family returns, and the registry of families."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Units:
    """The units of a problem. A family solves it in standard units, and states its model in these.

    A standard location x becomes `offset + scale * x`. `input_scale` is the unit of a covariate or of time.
    """

    scale: float
    offset: float
    input_scale: float

    def convert(self, location: ArrayLike) -> np.ndarray:
        return self.offset + self.scale * np.asarray(location)


@dataclass(frozen=True)
class Truth:
    """The posterior summaries of one variable, each of its shape. None means undefined, not unique or not computed.

    `scale` is min(sd, IQR / 1.349), or the sd of a discrete variable. `map` is this variable's part of the joint mode.
    `slips` maps an estimator to the result of a typical mistake. `support` is the range of a discrete variable, and
    `period` that of an angle.
    """

    scale: ArrayLike
    sd: ArrayLike | None = None
    mmse: ArrayLike | None = None
    mmae: ArrayLike | None = None
    map: ArrayLike | None = None
    slips: dict[str, ArrayLike] = field(default_factory=dict)
    support: tuple[int, int] | None = None
    period: float | None = None

    def add_map(self, mode: ArrayLike | None, slip: ArrayLike | None = None) -> Self:
        return replace(self, map=mode).add_slips(map=slip)

    def add_slips(self, **slips: ArrayLike | None) -> Self:
        return replace(self, slips=self.slips | {name: value for name, value in slips.items() if value is not None})

    def rescale(self, factor: float, offset: float = 0.0) -> Self:
        """Return the summaries of `offset + factor * x`, for a continuous x and a positive `factor`."""

        def transform(value: ArrayLike | None, shift: float = offset) -> np.ndarray | None:
            return None if value is None else shift + factor * np.asarray(value)

        return replace(
            self,
            scale=transform(self.scale, 0.0),
            sd=transform(self.sd, 0.0),
            mmse=transform(self.mmse),
            mmae=transform(self.mmae),
            map=transform(self.map),
            slips={name: transform(value) for name, value in self.slips.items()},
        )

    def convert(self, units: Units) -> Self:
        """Return the summaries of a standard location in `units`."""
        return self.rescale(units.scale, units.offset)


@dataclass(frozen=True)
class Problem:
    """A model and its true posterior summaries.

    `priors` maps the name of each variable without parents to a function of that name that declares it. They can be
    declared in any order. `define_model` takes those variables by name and declares the remainder of the model.
    Either every free variable has a `Truth.map`, or none has.
    """

    priors: dict[str, Callable]
    define_model: Callable[..., object]
    truths: dict[str, Truth]
    has_units: bool = True

    def build_model(self) -> pm.Model:
        with pm.Model() as model:
            self.define_model(**{name: declare(name) for name, declare in self.priors.items()})
        return model

    def count_unknowns(self) -> int:
        model = self.build_model()
        shapes = model.eval_rv_shapes()
        return sum(int(np.prod(shapes[variable.name])) for variable in model.free_RVs)


type Family = Callable[[np.random.Generator, Units], Problem]

FAMILIES: dict[str, Family] = {}


def register_family(family: Family) -> Family:
    """Register the function `generate_NAME` as the family NAME."""
    FAMILIES[family.__name__.removeprefix("generate_")] = family
    return family


def draw_log_uniform(rng: np.random.Generator, low: float, high: float, size: int | None = None) -> np.ndarray:
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def draw_size(rng: np.random.Generator, *sizes: int) -> int:
    """Draw one of a few sizes. Each distinct size costs the checker a compilation."""
    return int(rng.choice(sizes))
