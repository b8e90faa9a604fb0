"""A model is never evaluated with what was derived from a different one."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.tensor as pt
import pytest
import scipy.sparse
from bayesverify.comparisons.backend.model import CompiledModel
from pytensor import sparse
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Op
from pytensor.scalar import UnaryScalarOp
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.op import RandomVariable
from scipy import stats


class Scale(Op):
    """All instances compare equal."""

    __props__ = ()
    itypes, otypes = (pt.dscalar,), (pt.dscalar,)

    def __init__(self, factor):
        self.factor = factor

    def perform(self, node, inputs, outputs):
        outputs[0][0] = self.factor * inputs[0]


class ScalarScale(UnaryScalarOp):
    factor = 1.0

    def resolve_dtypes(self, input_dtypes):
        return input_dtypes, ("float64",)

    def impl(self, x):
        return self.factor * x


class ShiftedRV(RandomVariable):
    name, signature, dtype = "shifted", "()->()", "floatX"


def evaluate_log_likelihood(model, x=1.0):
    return float(CompiledModel(model).only(likelihood=True).log_density(np.array([x]), jacobian=False))


def build_model(get_mean):
    with pm.Model() as model:
        pm.Normal("y", get_mean(pm.Normal("x")), 1, observed=0.5)
    return model


def scale_in_inner_graph(factor, x):
    inner = pt.dscalar()
    return x * OpFromGraph([inner], [scale_elementwise(factor, inner)])(pt.constant(1.0, dtype="float64"))


def scale_elementwise(factor, x):
    ScalarScale.factor = factor
    return Elemwise(ScalarScale())(x)


def scale_by_sparse_matrix(factor, x):
    """PyTensor's signature of a sparse constant ignores differences below 1e-6."""
    matrix = sparse.as_sparse_variable(scipy.sparse.csr_matrix([[1e-9 * factor]]))
    return 1e9 * sparse.dot(matrix, x[None, None])[0, 0]


@pytest.mark.parametrize(
    "scale", [lambda factor, x: Scale(factor)(x), scale_in_inner_graph, scale_elementwise, scale_by_sparse_matrix]
)
def test_operations_that_compare_equal_do_not_share_an_entry(scale):
    for factor in (2.0, -3.0):
        model = build_model(lambda x, factor=factor: scale(factor, x))
        assert evaluate_log_likelihood(model) == pytest.approx(stats.norm(factor).logpdf(0.5))


def test_changed_global_of_a_wrapped_function_is_seen():
    settings = {}
    scale = pytensor.wrap_py(itypes=[pt.dscalar], otypes=[pt.dscalar])(lambda x: settings["factor"] * x)
    model = build_model(lambda x: x + scale(pt.constant(1.0, dtype="float64")))
    for settings["factor"] in (2.0, -3.0):
        assert evaluate_log_likelihood(model) == pytest.approx(stats.norm(1 + settings["factor"]).logpdf(0.5))


def test_redefined_logp_is_seen():
    for slope in (2.0, 5.0):

        class Shifted(pm.Continuous):
            rv_op = ShiftedRV()

            @classmethod
            def dist(cls, location, **kwargs):
                return super().dist([location], **kwargs)

            def logp(value, location, slope=slope):
                return -slope * abs(value - location)

        with pm.Model() as model:
            Shifted("y", pm.Normal("x"), observed=0.5)
        assert evaluate_log_likelihood(model) == pytest.approx(-slope / 2)


def test_set_data_is_seen_inside_a_truncated_custom_distribution():
    with pm.Model() as model:
        scale = pm.Data("scale", 1.0)
        base = pm.CustomDist.dist(
            pm.Normal("x"),
            logp=lambda value, x: pm.logp(pm.Logistic.dist(x, scale), value),
            logcdf=lambda value, x: pm.logcdf(pm.Logistic.dist(x, scale), value),
        )
        pm.Truncated("y", base, upper=2, observed=0.5)
    for value in (1.0, 4.0):
        pm.set_data({"scale": value}, model=model)
        expected = stats.logistic(1, value)
        assert evaluate_log_likelihood(model) == pytest.approx(expected.logpdf(0.5) - expected.logcdf(2))


def test_set_data_is_seen_inside_a_labelled_custom_distribution():
    with pm.Model(coords={"trial": [0]}) as model:
        slope = pmd.Data("slope", 1.0, dims=())
        data = pmd.as_xtensor(np.array([0.5]), dims=("trial",))
        pmd.CustomDist("y", pmd.Normal("x"), logp=lambda y, x: slope * (y - x), observed=data, dims="trial")
    for value in (1.0, 4.0):
        pm.set_data({"slope": value}, model=model)
        assert evaluate_log_likelihood(model) == pytest.approx(-value / 2)


def test_modifying_an_index_array_does_not_change_the_entry():
    def build_indexed_model(indices):
        return build_model(lambda x: (x * np.array([7.0, 11.0, 13.0]))[indices].sum())

    indices = np.array([0, 1])
    evaluate_log_likelihood(build_indexed_model(indices))
    indices[:] = 2
    assert evaluate_log_likelihood(build_indexed_model(np.array([0, 1]))) == pytest.approx(stats.norm(18).logpdf(0.5))


def test_models_that_differ_in_numbers_alone_share_their_structure():
    first, second = (CompiledModel(build_model(lambda x, factor=factor: factor * x)) for factor in (2.5, 3.5))
    assert first.structure is second.structure
