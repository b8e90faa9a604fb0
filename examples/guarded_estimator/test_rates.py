import pymc as pm
from bayesverify.comparisons import check_estimator
from rates import event_rate


def test_event_rate_is_the_posterior_mean():
    with pm.Model() as model:
        pm.Poisson("counts", pm.Gamma("rate", alpha=2, beta=1), observed=[3, 1, 4, 1])
    check_estimator(model, mmse=lambda counts: {"rate": event_rate(counts)}).assert_agrees()
