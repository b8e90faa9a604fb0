"""Builds the analysis of a model that is given as a function which declares its variables."""

import numpy as np
import pymc as pm
from bayesverify.comparisons.backend.model import CompiledModel


def compile_model(define):
    with pm.Model() as model:
        define()
    return CompiledModel(model)


def describe_model(define):
    """The model and the description of all its coordinates as one block."""
    model = compile_model(define)
    return model, model.analyze_graph().describe_block(np.arange(model.coordinate_count))


def add_potential(function, shape=()):
    """A definition with a standard normal x and the potential function(x)."""
    return lambda: pm.Potential("potential", function(pm.Normal("x", shape=shape)))
