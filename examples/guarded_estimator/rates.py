"""The library under test."""


def event_rate(counts, prior_shape=2, prior_rate=1):
    """The posterior mean of a Poisson rate."""
    return (prior_shape + sum(counts)) / (prior_rate + len(counts))
