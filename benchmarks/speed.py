"""Every speed figure in the docs, each beside its peer in the same run.

    uv run --group benchmarks python benchmarks/speed.py [SECTION ...]

Times are medians of alternating runs. A first call is timed in a new process, after the imports.
"""

import logging
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path
from statistics import median

import numpy as np
import plain_script
import user_models
from bayesverify import closed_form, models
from bayesverify.comparisons import calibrate, check_estimator, compare, sample_posterior
from scipy import linalg

HERE, BIN = Path(__file__).parent, Path(sys.executable).parent
RNG = np.random.default_rng(20)
SECTIONS = {}


def register_section(function):
    SECTIONS[function.__name__.removeprefix("time_")] = function
    return function


def measure_seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def print_row(work, ours, peer, against, target=""):
    print(f"| {work} | {ours:.3g} s | {against}: {peer:.3g} s | {peer / ours:.1f}x | {target} |", flush=True)


def compare_times(work, ours, peer, against, target="", repeats=5, warm=True):
    if warm:
        ours(), peer()
    times = [(measure_seconds(ours), measure_seconds(peer)) for _ in range(repeats)]
    print_row(work, *map(median, zip(*times, strict=True)), against, target)


def run_process(*command, **environment):
    return subprocess.run(
        command, check=True, capture_output=True, text=True, env=os.environ | environment, cwd=HERE
    ).stdout


def measure_in_new_process(setup, work):
    """Seconds for `work`, and the process's peak memory in GB."""
    code = f"{setup}\nimport re, time\nt = time.perf_counter()\n{work}\n"
    code += "print(time.perf_counter() - t, int(re.search('VmHWM:(.*)kB', open('/proc/self/status').read())[1]) / 1e6)"
    return tuple(map(float, run_process(sys.executable, "-c", code).split()[-2:]))


def run_with_empty_cache(*command):
    with tempfile.TemporaryDirectory() as directory:
        run_process(*command, PYTENSOR_FLAGS=f"base_compiledir={directory}", NUMBA_CACHE_DIR=directory)


@register_section
def time_catalogue():
    ours, peer = (BIN / "bayesverify", "run"), (sys.executable, "plain_script.py")
    compare_times(
        "`bayesverify run`, warm",
        lambda: run_process(*ours),
        lambda: run_process(*peer),
        "plain script",
        "3x",
        repeats=3,
    )
    with tempfile.TemporaryDirectory() as directory:
        tests = Path(directory, "test_all.py")
        tests.write_text(
            "from bayesverify.comparisons import case_tests\nfrom "
            "bayesverify.comparisons.catalog.cases import CASES\ntest = case_tests(CASES)"
        )
        under_pytest = (BIN / "pytest", "-n", "2", "-c", os.devnull, "--rootdir", directory, tests)
        compare_times(
            "The same under pytest, two workers",
            lambda: run_process(*under_pytest),
            lambda: run_process(*peer),
            "plain script",
            repeats=1,
            warm=False,
        )


@register_section
def time_cold():
    ours, peer = (BIN / "bayesverify", "run"), (sys.executable, "plain_script.py")
    compare_times(
        "`bayesverify run`, empty compile cache",
        lambda: run_with_empty_cache(*ours),
        lambda: run_with_empty_cache(*peer),
        "plain script",
        "2x",
        1,
        False,
    )


@register_section
def time_first_call():
    for name, (build, draws) in user_models.SMALL.items():
        setup = "import numpy, nutpie, plain_script, user_models\nfrom bayesverify.comparisons import compare\n"
        setup += f"model, claim = user_models.{build.__name__}(numpy.random.default_rng(0))"
        works = (
            "assert compare(model, **claim)",
            "assert compare(model, sample=False, **claim)",
            f"plain_script.check(model, {draws})",
        )
        full, exact, plain = np.median(
            [[measure_in_new_process(setup, work)[0] for work in works] for _ in range(4)][1:], axis=0
        )
        print_row(f"`compare`, first call: {name}", full, plain, "plain script", "1x")
        print_row(f"`compare(sample=False)`, first call: {name}", exact, plain, "plain script", "10x")


@register_section
def time_again():
    for name, (build, draws) in user_models.SMALL.items():

        def ours(build=build):
            model, claim = build(RNG)
            compare(model, seed=int(RNG.integers(10**6)), **claim).assert_agrees()

        compare_times(
            f"`compare` again, other data: {name}",
            ours,
            lambda b=build, n=draws: plain_script.check(b(RNG)[0], n),
            "plain script",
            "5x",
            9,
        )


@register_section
def time_slider():
    def inputs():
        return {"successes": int(RNG.integers(13)), "trials": 12, "prior_alpha": RNG.uniform(1, 4), "prior_beta": 2}

    def first_lesson():
        moved = inputs()
        compare(models.beta_binomial.model(**moved), closed_form.beta_binomial.posterior(**moved), margin=0.2)

    def refit():
        sample_posterior(models.beta_binomial.model(**inputs()))

    def peer():
        plain_script.sample(models.beta_binomial.model(**inputs()), 1000)

    compare_times("A slider: `sample_posterior`, 4 x 1,000 draws", refit, peer, "`pm.sample`", "10x", 9)
    compare_times("A slider: lesson 1's `compare`, before plotting", first_lesson, peer, "`pm.sample`", "10x", 9)


@register_section
def time_estimator():
    model = user_models.waiting_times(RNG)[0]  # continuous data, so all 1,000 data sets differ

    def ours():
        claims = {
            "mmse": lambda waits: 17 / (1.5 + waits.sum()),
            "map": lambda waits: 16 / (1.5 + waits.sum()),
        }
        check_estimator(model, simulations=1000, **claims).assert_agrees()

    compare_times(
        "`check_estimator`, 1,000 data sets",
        ours,
        lambda: [plain_script.sample(model, 1000) for _ in range(10)],
        "10 `pm.sample` calls",
        "1x",
        3,
    )


@register_section
def time_calibration():
    import simuk

    model, settings, theirs = user_models.waiting_times(RNG)[0], {"chains": 2, "draws": 250, "tune": 200}, 40

    def peer(count):
        options = settings | {"progressbar": False, "nuts_sampler": "nutpie"}
        simuk.SBC(model, num_simulations=count, sample_kwargs=options, seed=1, progress_bar=False).run_simulations()

    peer(2)
    ours = measure_seconds(lambda: calibrate(model, simulations=1000, **settings).assert_agrees()) / 1000
    print_row(
        "`calibrate`, per simulation of 1,000",
        ours,
        measure_seconds(lambda: peer(theirs)) / theirs,
        f"simuk, mean of {theirs}",
        "50x",
    )


@register_section
def time_linear():
    import statsmodels.api as sm

    for label, H in (
        ("", RNG.normal(size=(200_000, 50))),
        (", correlated columns", RNG.normal(3, 1, size=(200_000, 50))),
    ):
        variances, x = RNG.uniform(0.5, 2, len(H)), RNG.normal(size=len(H))

        def ours(H=H, x=x, variances=variances):
            return closed_form.gaussian_linear.posterior(H, x, noise_cov=variances).sd

        tracemalloc.start()
        ours()
        memory = tracemalloc.get_traced_memory()[1] / H.nbytes
        tracemalloc.stop()
        work = f"Linear, 200,000 x 50{label} (extra memory {memory:.1f}x the design's)"
        compare_times(work, ours, lambda H=H, x=x, v=variances: sm.WLS(x, H, 1 / v).fit().bse, "statsmodels WLS", "8x")

    H, x, prior = RNG.normal(size=(200, 20_000)), RNG.normal(size=200), RNG.uniform(0.5, 2, 20_000)

    def textbook():
        R = np.diag(prior)
        RHt = R @ H.T
        gain = linalg.solve(H @ RHt + np.eye(200), RHt.T, assume_a="pos").T
        return gain @ x, np.sqrt(np.diag(R - gain @ RHt.T))

    compare_times(
        "Linear, 200 x 20,000",
        lambda: closed_form.gaussian_linear.posterior(H, x, noise_cov=1, prior_cov=prior),
        textbook,
        "textbook gain form",
        "10x",
        1,
    )

    design, data = RNG.normal(size=(50, 10)), RNG.normal(size=(100_000, 50))
    precision = design.T @ design + np.eye(10)
    compare_times(
        "Linear, 50 x 10, 100,000 data vectors",
        lambda: closed_form.gaussian_linear.posterior(design, data, noise_cov=1, prior_cov=1, batch_axis=0),
        lambda: [linalg.solve(precision, design.T @ vector) for vector in data],
        "loop of `scipy.linalg.solve`",
        "50x",
        3,
    )


@register_section
def time_wiener():
    from skimage import restoration

    frames, kernel = RNG.normal(size=(8, 2048, 2048)), RNG.uniform(size=(5, 5))

    def ours(data, **options):
        return closed_form.wiener.posterior(data, kernel=kernel, signal_psd=1, noise_psd=0.1, **options)

    def peer(frame):
        return restoration.wiener(frame, kernel, 0.1, reg=np.ones((1, 1)), clip=False)

    compare_times("Wiener, 2048² image", lambda: ours(frames[0]), lambda: peer(frames[0]), "scikit-image", "2x")
    compare_times(
        "Wiener, eight such frames",
        lambda: ours(frames, batch_axis=0),
        lambda: [peer(f) for f in frames],
        "scikit-image",
        "2.5x",
        3,
    )


@register_section
def time_growth():
    def measure_per_operation(n):
        y = RNG.normal(size=n)
        runs = [
            measure_seconds(lambda: closed_form.wiener.posterior(y, kernel=[0.6, 0.4], signal_psd=1, noise_psd=0.1))
            for _ in range(3)
        ]
        return 1e9 * min(runs) / (n * np.log2(n))

    costs = ", ".join(f"2^{power}: {measure_per_operation(2**power):.1f}" for power in (12, 16, 20, 24))
    print(f"\nWiener closed form, nanoseconds per n log₂ n: {costs}.")
    setup = """import numpy as np, nutpie
from bayesverify import closed_form, models
from bayesverify.comparisons import compare
inputs = dict(data=np.random.default_rng(0).normal(size={n}), kernel=[0.6, 0.3, 0.1], noise_psd=0.2,
              signal_psd=0.5 / (1.1 - np.cos(2 * np.pi * np.fft.fftfreq({n}))))"""
    work = "assert compare(models.wiener.model(**inputs), closed_form.wiener.posterior(**inputs))"
    (small, _), (large, memory) = (
        [measure_in_new_process(setup.format(n=n), work) for _ in range(2)][1] for n in (100, 1000)
    )
    print(
        f"`compare` on the Wiener model, first call: {small:.2g} s for 100 unknowns and "
        f"{large:.3g} s for 1,000 ({large / small:.0f}x; target 20x), in {memory:.2g} GB."
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    print("| Work | bayesverify | Peer | Ratio | Target |\n|---|---|---|---|---|")
    for chosen in sys.argv[1:] or SECTIONS:
        SECTIONS[chosen]()
