"""Stationary Gaussian processes on a circular grid, given by their power spectrum."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import grad_not_implemented
from pytensor.graph import Apply, Op
from scipy import fft

from ..closed_form.validation import Array

_DENSE_UP_TO = 256  # samples; up to here a matrix product beats the FFT


def _scale_frequencies(x: Array, gains: Array) -> Array:
    if gains.ndim == 1:  # several times less overhead than the general call
        return np.fft.irfft(np.fft.rfft(x) * gains[: len(gains) // 2 + 1], len(gains))
    axes = tuple(range(-gains.ndim, 0))
    return fft.irfftn(fft.rfftn(x, axes=axes) * gains[..., : gains.shape[-1] // 2 + 1], gains.shape, axes)


class ScaleFrequencies(Op):
    """Multiplies each frequency by a real, symmetric gain. That is a symmetric matrix, so its own adjoint."""

    __props__ = ()
    linear_inputs = (0,)

    def make_node(self, x: Any, gains: Any) -> Apply:
        x = pt.as_tensor(x)
        return Apply(self, [x, pt.as_tensor(gains)], [x.type()])

    def perform(self, node: Apply, inputs: list[Array], outputs: list[list[Any]]) -> None:
        outputs[0][0] = _scale_frequencies(*inputs)

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        return [self(cotangents[0], inputs[1]), grad_not_implemented(self, 1, inputs[1])]


def _filtered(x: Any, gains: Array) -> Any:
    if gains.size > _DENSE_UP_TO:
        return ScaleFrequencies()(x, gains)
    matrix = _scale_frequencies(np.eye(gains.size).reshape(-1, *gains.shape), gains).reshape(gains.size, -1)
    return pt.dot(matrix, x.ravel()).reshape(gains.shape)


def stationary(name: str, mean: Any, psd: Array, shape: tuple[int, ...], observed: Array | None = None) -> Any:
    """`mean` plus white noise that is coloured by √psd."""
    if psd.min() == 0:  # no density, so the white noise is the free variable
        white = pm.Normal(f"{name}_white", shape=shape)
        return pm.Deterministic(name, mean + _filtered(white, np.sqrt(np.broadcast_to(psd, shape))))
    if psd.ndim == 0:
        return pm.Normal(name, mean, np.sqrt(psd), shape=shape, observed=observed)
    gains = np.sqrt(psd)

    def logp(value: Any, mean: Any) -> Any:
        white = _filtered(value - mean, 1 / gains)
        return -(pt.sum(white**2) + np.log(2 * np.pi * psd).sum()) / 2

    def random(mean: Array, rng: np.random.Generator, size: tuple[int, ...] | None) -> Array:
        return mean + _scale_frequencies(rng.standard_normal((*(size or ()), *shape)), gains)

    axes = ",".join(f"n{axis}" for axis in range(len(shape)))
    return pm.CustomDist(
        name,
        pt.broadcast_to(mean, shape),
        logp=logp,
        random=random,
        signature=f"({axes})->({axes})",
        observed=observed,
    )
