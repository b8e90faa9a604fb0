"""Markov chains. The slips are the filter for the smoother, and the marginal modes for the Viterbi path."""

from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special

from .numerics import compute_normal_logpdf
from .problem import Problem, Truth, Units, draw_log_uniform, draw_size, register_family
from .summaries import select_element, summarize_discrete, summarize_gaussian


def solve_chain(log_unary: np.ndarray, log_pairwise: np.ndarray) -> Truth:
    """Run forward-backward and Viterbi (Rabiner 1989) on a chain's log factors.

    `log_unary` has the shape (time, states), and `log_pairwise` broadcasts to (time - 1, states, states).
    """
    log_pairwise = np.broadcast_to(log_pairwise, (len(log_unary) - 1, *log_pairwise.shape[-2:]))
    forward, best, backward = log_unary.copy(), log_unary.copy(), np.zeros_like(log_unary)
    for t in range(1, len(log_unary)):
        forward[t] += np.logaddexp.reduce(forward[t - 1][:, None] + log_pairwise[t - 1], axis=0)
        best[t] += np.max(best[t - 1][:, None] + log_pairwise[t - 1], axis=0)
        backward[-t - 1] = np.logaddexp.reduce(log_pairwise[-t] + log_unary[-t] + backward[-t], axis=1)
    path = best.argmax(axis=1)
    for t in reversed(range(len(path) - 1)):
        path[t] = np.argmax(best[t] + log_pairwise[t, :, path[t + 1]])
    smoothed = special.softmax(forward + backward, axis=1)
    filtered = summarize_discrete(special.softmax(forward, axis=1))
    wrong_path = smoothed.argmax(axis=1) if np.any(smoothed.argmax(axis=1) != path) else best.argmax(axis=1)
    return summarize_discrete(smoothed).add_map(path, wrong_path).add_slips(mmse=filtered.mmse, mmae=filtered.mmae)


def draw_hidden_markov(rng: np.random.Generator, length: int, state_count: int) -> tuple:
    """Return a transition matrix, the state levels, data ~ N(level, 1), and the truth for a uniform first state."""
    persistence = rng.uniform(0.4, 0.85)
    transition = persistence * np.eye(state_count) + (1 - persistence) * rng.dirichlet([3] * state_count, state_count)
    levels = np.cumsum(rng.uniform(0.8, 2.2, state_count))
    states = [rng.integers(state_count)]
    for _ in range(length - 1):
        states.append(rng.choice(state_count, p=transition[states[-1]]))
    data = rng.normal(levels[states])
    return transition, levels, data, solve_chain(compute_normal_logpdf(data[:, None], levels), np.log(transition))


@register_family
def generate_hidden_markov(rng: np.random.Generator, units: Units) -> Problem:
    """One vector of three-valued states, with the transitions in a Potential."""
    length = draw_size(rng, 5, 12, 30)
    transition, levels, data, truth = draw_hidden_markov(rng, length, 3)

    def define_model(states):
        pm.Potential("transitions", pt.as_tensor(np.log(transition))[states[:-1], states[1:]].sum())
        pm.Normal("y", pt.as_tensor(units.convert(levels))[states], units.scale, observed=units.convert(data))

    return Problem(
        {"states": partial(pm.Categorical, p=np.full(3, 1 / 3), shape=length)}, define_model, {"states": truth}
    )


@register_family
def generate_unrolled_chain(rng: np.random.Generator, units: Units) -> Problem:
    """One Bernoulli variable for each time step, declared in a loop."""
    length = draw_size(rng, 3, 7)
    transition, levels, data, truth = draw_hidden_markov(rng, length, 2)

    def define_model(state_0):
        states = [state_0]
        for t in range(1, length):
            states.append(pm.Bernoulli(f"state_{t}", pm.math.switch(states[-1], transition[1, 1], transition[0, 1])))
        mean = units.convert(levels[0]) + units.scale * (levels[1] - levels[0]) * pm.math.stack(states)
        pm.Normal("y", mean, units.scale, observed=units.convert(data))

    truths = {f"state_{t}": select_element(truth, t) for t in range(length)}
    return Problem({"state_0": partial(pm.Bernoulli, p=0.5)}, define_model, truths)


@register_family
def generate_intersymbol_interference(rng: np.random.Generator, units: Units) -> Problem:
    """Bits sent as ±1 through a channel with two taps."""
    length = draw_size(rng, 6, 20)
    taps = rng.uniform(0.8, 1.6) * np.array([1, rng.uniform(-0.8, 0.8)])
    symbols = rng.choice([-1, 1], length)
    data = taps[0] * symbols[1:] + taps[1] * symbols[:-1] + rng.normal(size=length - 1)
    levels = np.array([-1, 1])
    log_pairwise = compute_normal_logpdf(data[:, None, None], taps[1] * levels[:, None] + taps[0] * levels)

    def define_model(bits):
        signs = 2 * bits - 1
        mean = units.offset + units.scale * (taps[0] * signs[1:] + taps[1] * signs[:-1])
        pm.Normal("y", mean, units.scale, observed=units.convert(data))

    truth = solve_chain(np.zeros((length, 2)), log_pairwise)
    return Problem({"bits": partial(pm.Bernoulli, p=0.5, shape=length)}, define_model, {"bits": truth})


@register_family
def generate_local_level(rng: np.random.Generator, units: Units) -> Problem:
    """A Gaussian random walk in noise."""
    length, step_sd, initial_sd = draw_size(rng, 8, 30), draw_log_uniform(rng, 0.1, 2), rng.uniform(1, 10)
    data = rng.normal(0, initial_sd) + np.cumsum(rng.normal(0, step_sd, length)) + rng.normal(size=length)
    prior = initial_sd**2 + step_sd**2 * np.minimum.outer(np.arange(length), np.arange(length))
    gain = np.linalg.solve(prior + np.eye(length), prior)  # also the posterior covariance, as the noise variance is 1
    filtered = [prior[t - 1, :t] @ np.linalg.solve(prior[:t, :t] + np.eye(t), data[:t]) for t in range(1, length + 1)]

    def declare_level(name):
        initial = pm.Normal.dist(units.offset, units.scale * initial_sd)
        return pm.GaussianRandomWalk(name, sigma=units.scale * step_sd, init_dist=initial, shape=length)

    truth = summarize_gaussian(gain @ data, np.sqrt(np.diag(gain))).add_slips(
        mmse=filtered, mmae=filtered, map=filtered
    )
    return Problem(
        {"level": declare_level},
        lambda level: pm.Normal("y", level, units.scale, observed=units.convert(data)),
        {"level": truth.convert(units)},
    )
