"""Graphs that are hard to evaluate on a batch, and the difference between an invalid point and a failure."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import scipy.sparse
from bayesverify.closed_form.validation import InputError
from bayesverify.comparisons.backend import model_graph
from bayesverify.comparisons.backend.errors import CompilationError
from bayesverify.comparisons.backend.interpreter import Program
from bayesverify.comparisons.backend.model import CompiledModel
from bayesverify.comparisons.backend.numba_adapter import compile_with_numba
from hypothesis import given
from hypothesis import strategies as st
from pytensor import sparse
from pytensor.conditional.op import ifelse
from pytensor.graph import Op
from pytensor.scan.utils import until
from scipy import stats

POINTS = np.array([[0.4, -0.3, 0.8], [-0.7, 0.2, 0.5], [1.6, 0.9, -1.1]])
MATRIX = np.array([[1.0, 0, 2], [0, -3, 0]])
TABLE = np.array([2.0, 3.0])


class Square(Op):
    """x², which raises `error` where x < 0, and whose derivative raises everywhere."""

    itypes, otypes = (pt.dscalar,), (pt.dscalar,)

    def __init__(self, error=None, *, is_derivative=False, seconds=0):
        self.error, self.is_derivative, self.seconds = error, is_derivative, seconds

    def perform(self, node, inputs, outputs):
        time.sleep(self.seconds)
        if self.is_derivative or (self.error and inputs[0] < 0):
            raise self.error or ValueError
        outputs[0][0] = inputs[0] ** 2

    def pullback(self, inputs, outputs, cotangents):
        return [cotangents[0] * Square(is_derivative=True)(*inputs)]


def compile_potential(get_potential):
    with pm.Model() as model:
        pm.Potential("potential", pt.sum(get_potential(pm.Flat("x", shape=3))))
    return CompiledModel(model)


def scan(function, **options):
    return pytensor.scan(function, return_updates=False, **options)


def scan_two_taps(x):
    initial = {"initial": x[:2], "taps": [-2, -1]}
    return scan(lambda u, a, b, c: u + c * a - b, sequences=TABLE, outputs_info=[initial], non_sequences=x[2]) ** 2


def compute_two_taps(x):
    first = TABLE[0] + x[2] * x[0] - x[1]
    return first**2 + (TABLE[1] + x[2] * x[1] - first) ** 2


def scan_until_large(x):
    return scan(lambda last: (2 * last, until(2 * last > 3)), outputs_info=[abs(x[0])], n_steps=9)[-1]


def scan_recursion(x):
    return scan(lambda last, rate: pt.sin(last) + rate, outputs_info=[x[:2]], non_sequences=x[2], n_steps=40)


# name: (a potential as a graph, the same in NumPy)
POTENTIALS = {
    "sparse product": (
        lambda x: sparse.dot(sparse.as_sparse_variable(scipy.sparse.csr_matrix(MATRIX)), x) ** 2,
        lambda x: np.sum((MATRIX @ x) ** 2),
    ),
    "sparse unknown": (
        lambda x: sparse.sp_sum(sparse.csr_from_dense(MATRIX * x**2)),
        lambda x: np.sum(MATRIX * x**2),
    ),
    "branch": (lambda x: ifelse(x[0] > 0, x**2, 3 * x), lambda x: np.sum(x**2 if x[0] > 0 else 3 * x)),
    "branch with two shapes": (
        lambda x: ifelse(x[0] > 0, x[:1] ** 2, 3 * x),
        lambda x: x[0] ** 2 if x[0] > 0 else 3 * x.sum(),
    ),
    "branch that guards an index": (
        lambda x: ifelse(x[0] < 1, pt.as_tensor(TABLE)[pt.floor(x[0] + 1).astype(int)] * x[1], x[2]),
        lambda x: TABLE[int(np.floor(x[0] + 1))] * x[1] if x[0] < 1 else x[2],
    ),
    "length that varies": (lambda x: x[x > 0] ** 2, lambda x: np.sum(x[x > 0] ** 2)),
    "concatenated sum": (
        lambda x: pt.concatenate([pt.roll(x, 1), pt.roll(x, 2).sum()[None]]) ** 2,
        lambda x: np.sum(x**2) + x.sum() ** 2,
    ),
    "complex modulus": (lambda x: abs(x[0] + 1j * x[1]), lambda x: np.hypot(x[0], x[1])),
    "scan with two taps": (scan_two_taps, compute_two_taps),
    "scan without state": (lambda x: scan(lambda u, v: u * v, sequences=x, non_sequences=x), lambda x: x.sum() ** 2),
    "scan with a condition": (scan_until_large, lambda x: abs(x[0]) * 2 ** np.ceil(np.log2(3 / abs(x[0])))),
    "failing derivative": (lambda x: Square()(x[0]), lambda x: x[0] ** 2),
}


@pytest.mark.parametrize("name", POTENTIALS)
def test_log_density_and_gradient_equal_numpy(name):
    get_potential, compute_expected = POTENTIALS[name]
    density = compile_potential(get_potential)
    values, gradients = density.log_density_and_gradient(POINTS)
    expected = [compute_expected(point) for point in POINTS]
    differences = [
        [(compute_expected(point + shift) - compute_expected(point - shift)) / 2e-5 for shift in 1e-5 * np.eye(3)]
        for point in POINTS
    ]
    np.testing.assert_allclose(density.log_density(POINTS), expected, atol=1e-13)
    np.testing.assert_allclose(values, expected, atol=1e-13)
    np.testing.assert_allclose(gradients, differences, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "expected"), [("failing derivative", False), ("concatenated sum", True), ("scan with two taps", True)]
)
def test_differentiable_tells_whether_the_gradient_graph_runs(name, expected):
    assert compile_potential(POTENTIALS[name][0]).differentiable is expected


def test_index_out_of_range_has_zero_density_at_its_own_point_only():
    density = compile_potential(lambda x: pt.as_tensor(TABLE)[pt.floor(x[0] + 1).astype(int)])
    assert density.log_density(POINTS).tolist() == [3, 2, -np.inf]


def test_failed_factorisation_in_a_user_operation_has_zero_density():
    density = compile_potential(lambda x: Square(np.linalg.LinAlgError)(x[0]))
    np.testing.assert_allclose(density.log_density(POINTS), [0.16, -np.inf, 2.56])


@pytest.mark.parametrize("error", [ValueError, IndexError, KeyError, AssertionError])
def test_other_failure_of_a_user_operation_is_reported(error):
    with pytest.raises(InputError, match=f"Square.*{error.__name__}"):
        compile_potential(lambda x: Square(error)(x[0])).log_density(POINTS)


def test_threads_share_a_scan():
    density = compile_potential(scan_recursion)
    batches = np.random.default_rng(0).normal(size=(16, 50, 3))
    state, expected = batches[..., :2], 0
    for _ in range(40):
        state = np.sin(state) + batches[..., 2:]
        expected += state.sum(axis=-1)
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose(list(pool.map(density.log_density, batches)), expected, rtol=1e-10)


def test_scan_with_random_steps_is_simulated():
    with pm.Model() as model:
        pm.AR("x", rho=[0.5], sigma=1, init_dist=pm.Normal.dist(0, 1), steps=2)
    draws = CompiledModel(model).simulate(np.random.default_rng(0), 400, ["x"])["x"]
    innovations = draws[:, 1:] - 0.5 * draws[:, :-1]
    assert stats.kstest(np.diff(innovations).ravel() / np.sqrt(2), "norm").pvalue > 1e-4


def test_operation_count_covers_the_time_of_a_slow_operation():
    assert compile_potential(lambda x: Square(seconds=0.002)(x[0])).operation_count >= 1_000_000


def test_operation_count_of_a_scan_is_that_of_a_batched_loop():
    """One Python call for each step and point would take over a microsecond."""
    assert 40 * 10 < compile_potential(scan_recursion).operation_count < 40 * 1_000


@given(st.tuples(*[st.integers(-3, 3)] * 3))
def test_clip_equals_pytensor_for_any_order_of_the_bounds(values):
    inputs = pt.dscalars("x", "lower", "upper")
    (actual,) = Program(inputs, [pt.clip(*inputs)])(*map(np.float64, values))
    assert actual == pytensor.scalar.clip.impl(*values)


def test_observed_switch_of_a_random_variable_has_its_density():
    with pm.Model() as model:
        noisy = pm.Normal.dist(pm.Flat("x"), 1)
        pm.Deterministic("y", pt.switch(noisy > 0, noisy, 0.25 * noisy))
    density = CompiledModel(pm.observe(model, {"y": -0.5}))
    assert density.log_density(np.array([0.3])) == pytest.approx(stats.norm(0.3).logpdf(-2) + np.log(4))


@pytest.mark.parametrize(
    "add_variable",
    [
        lambda: pm.Censored("x", pm.Normal.dist(), upper=1),
        lambda: pm.Mixture("x", [0.5, 0.5], [pm.Censored.dist(pm.Normal.dist(), lower=0), pm.Normal.dist()]),
        lambda: pm.CustomDist("x", dist=lambda size: pt.round(pm.Normal.dist(size=size))),
        lambda: pm.HurdleGamma("x", 0.5, alpha=2, beta=1),
        lambda: pm.DiracDelta("x", 0.5),
    ],
)
def test_real_free_variable_with_a_point_mass_is_refused(add_variable):
    with pm.Model() as model:
        add_variable()
    with pytest.raises(InputError, match="point mass"):
        CompiledModel(model)


def test_clipped_parameter_is_not_a_point_mass():
    with pm.Model() as model:
        pm.NormalMixture("x", [0.5, 0.5], pt.clip(pm.Flat("mu"), 0, 1) * np.ones(2), 1)
    assert CompiledModel(model).log_density(np.array([5.0, 0.0])) == pytest.approx(stats.norm(1).logpdf(0))


def test_minibatch_is_refused():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x"), observed=pm.Minibatch(np.arange(20.0), batch_size=4), total_size=20)
    with pytest.raises(InputError, match="Minibatch"):
        CompiledModel(model)


def test_wrong_rewrite_is_detected(monkeypatch):
    monkeypatch.setattr(model_graph, "stabilise", lambda terms: [1.001 * term for term in terms])
    with pytest.raises(InputError, match=r"model\.logp"):
        compile_potential(lambda x: Square()(x[0]) + 1)


@given(st.integers(-3, 3).filter(bool), st.integers(-3, 3))
def test_integer_power_is_truncated(base, exponent):
    inputs = pt.lscalars("base", "exponent")
    assert Program(inputs, [pt.pow(*inputs)])(np.int64(base), np.int64(exponent))[0] == int(base**exponent)


def test_numba_function_takes_plain_arrays():
    x, scale = pt.dvector(), pt.dscalar()
    total, scaled = compile_with_numba([x, scale], [x.sum(), scale * x])(TABLE, np.array(2.0))
    assert (float(total), scaled.tolist()) == (5, [4, 6])


def test_kernel_without_a_gradient_raises_compilation_error():
    square = pytensor.wrap_py(itypes=[pt.dscalar], otypes=[pt.dscalar])(np.square)
    with pytest.raises(CompilationError):
        compile_potential(lambda x: square(x[0])).structure.kernel.compiled(False)


def test_graph_that_cannot_be_cached_on_disk_compiles_with_numba():
    x, y = pt.vector(), pt.vector()
    with pytensor.config.change_flags(numba__cache=False):
        function = compile_with_numba([x, y], [x @ y, x - y])
    assert function(np.array([1.0, 2]), np.array([3.0, 5]))[0] == 13
