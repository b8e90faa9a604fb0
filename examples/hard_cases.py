"""Posteriors with spikes, several modes and discrete states. Run them with: bayesverify run examples/hard_cases.py"""

import itertools

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from bayesverify.comparisons import Case
from scipy import optimize, special, stats

# A spike-and-slab prior. The posterior mean averages the shrinkage of the two components.
measurement, weights, sds = 1.8, np.array([0.7, 0.3]), np.array([0.01, 3.0])
responsibilities = special.softmax(np.log(weights) + stats.norm.logpdf(measurement, 0, np.hypot(sds, 1)))
spike_mean = responsibilities @ (sds**2 / (sds**2 + 1)) * measurement


def build_spike_model():
    with pm.Model() as model:
        pm.Normal("y", pm.NormalMixture("x", weights, mu=0, sigma=sds), 1, observed=measurement)
    return model


# Each detection is of the target or of clutter. Given the assignment, the posterior is Gaussian.
detections = np.array([2.1, 2.9, -7.5, 1.6, 11.0])
assignments = np.array(list(itertools.product([0, 1], repeat=detections.size)))
log_evidences = [
    stats.multivariate_normal.logpdf(detections, cov=100 * np.outer(a, a) + np.diag(np.where(a, 1, 100)))
    for a in assignments
]
clutter_mean = special.softmax(log_evidences) @ (assignments @ detections / (assignments.sum(axis=1) + 1 / 100))


def build_clutter_model():
    with pm.Model() as model:
        position = pm.Normal("position", 0, 10)
        pm.Mixture("y", [0.5, 0.5], [pm.Normal.dist(position, 1), pm.Normal.dist(0, 10)], observed=detections)
    return model


# The probability of an event is the mean of its indicator.
readings = np.array([0.4, -0.1, 0.7])
bias = stats.norm(readings.sum() / (readings.size + 1), (readings.size + 1) ** -0.5)


def build_event_model():
    with pm.Model() as model:
        x = pm.Normal("bias", 0, 1)
        pm.Deterministic("is_small", abs(x) < 0.1)
        pm.Normal("y", x, 1, observed=readings)
    return model


# A tone in noise. A grid finds the highest of many peaks, and the root of the derivative refines it.
times = np.arange(32)
samples = np.cos(1.3 * times) + np.random.default_rng(0).normal(size=times.size)
grid = np.linspace(0.1, 3.0, 2000)
peak = np.argmin(((samples - np.cos(np.outer(grid, times))) ** 2).sum(axis=1))
tone_map = optimize.brentq(
    lambda w: (samples - np.cos(w * times)) @ (times * np.sin(w * times)), grid[peak - 1], grid[peak + 1]
)


def build_tone_model():
    with pm.Model() as model:
        pm.Normal("y", pm.math.cos(pm.Uniform("frequency", 0.1, 3.0) * times), 1, observed=samples)
    return model


# The MAP of a hidden Markov chain is the Viterbi path.
signal = np.array([0.1, -0.3, 0.8, 0.2, 1.1, 0.9, 0.3, 1.4, 0.6, -0.2])
log_transition = np.log([[0.85, 0.15], [0.2, 0.8]])


def find_viterbi_path(log_emissions):
    scores, paths = log_emissions[0], [[0], [1]]
    for log_emission in log_emissions[1:]:
        candidates = scores[:, None] + log_transition
        paths = [[*paths[previous], state] for state, previous in enumerate(candidates.argmax(axis=0))]
        scores = candidates.max(axis=0) + log_emission
    return paths[scores.argmax()]


def build_chain_model():
    with pm.Model() as model:
        states = pm.Bernoulli("states", 0.5, shape=signal.size)
        pm.Potential("transitions", pt.as_tensor(log_transition)[states[:-1], states[1:]].sum())
        pm.Normal("y", states, 0.5, observed=signal)
    return model


# Headings on both sides of ±π. The von Mises prior is conjugate: the weighted unit vectors add.
headings = np.array([3.0, -2.9, 2.7, -3.1])
resultant = 0.5 * np.exp(2j) + 4 * np.exp(1j * headings).sum()


def build_heading_model():
    with pm.Model() as model:
        pm.VonMises("y", pm.VonMises("heading", mu=2, kappa=0.5), kappa=4, observed=headings)
    return model


CASES = [
    Case("spike and slab", build_spike_model, mmse={"x": spike_mean}),
    Case("target in clutter", build_clutter_model, mmse={"position": clutter_mean}),
    Case("probability of an event", build_event_model, mmse={"is_small": bias.cdf(0.1) - bias.cdf(-0.1)}),
    Case("frequency of a tone", build_tone_model, map={"frequency": tone_map}),
    Case(
        "Viterbi path",
        build_chain_model,
        map={"states": find_viterbi_path(stats.norm.logpdf(signal[:, None], [0, 1], 0.5))},
    ),
    Case("mean heading", build_heading_model, {"heading": stats.vonmises(abs(resultant), loc=np.angle(resultant))}),
]
