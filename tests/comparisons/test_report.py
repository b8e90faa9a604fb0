"""The HTML report in a browser, and the plots of a result."""

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
from bayesverify import closed_form, models
from bayesverify.comparisons import InputError, compare
from scipy import stats

MARKUP = "<img src=x onerror=console.error(1)><script>console.error(2)</script>{{ 7 * 7 }}"
CASES = f"""
import pymc as pm
from bayesverify.comparisons import Case

def model():
    with pm.Model() as built:
        pm.Gamma("<b>$x_$", 5, 5)  # </pre><script>console.error(3)</script>
    return built

CASES = [
    Case("right", model, mmse={{"<b>$x_$": 1}}, formulas=[r"\\frac{{a}}{{b}}"]),
    Case({MARKUP + "w" * 200!r}, model, mmse={{"<b>$x_$": 1.1}},
         description={MARKUP!r}, formulas=[{MARKUP + "\\nonsense"!r}]),
]
"""


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def assert_report_renders(page, path):
    """At desktop and phone widths: no overflow, external request, script error or missing image."""
    for width in (1280, 380):
        page.set_viewport_size({"width": width, "height": 900})
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert {url for url in page.requested if not url.startswith("data:")} == {path.as_uri()}
    assert page.errors == []
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert "could not be drawn" not in page.content()
    assert "Seed 1763" in page.inner_text("footer") and "pymc" in page.inner_text("footer")


@pytest.mark.parametrize("subcommand", ["run", "derivations"])
def test_built_in_report_renders_every_section(command, page, tmp_path, subcommand):
    assert command(subcommand, "--html", tmp_path / "report.html").returncode == 0
    assert_report_renders(page, tmp_path / "report.html")
    assert page.locator("code").count() == 0  # every formula was typeset
    for section in page.locator("section").all():
        assert section.locator("img.formula").count() and section.locator("table").count()
        assert (section.locator("pre").count(), bool(section.locator("img.plot").count())) == (
            (2, True) if subcommand == "run" else (1, False)
        )


@pytest.fixture(scope="module")
def user_report_path(command, tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    (directory / "cases.py").write_text(CASES)
    assert command("run", "cases.py", "--html", "report.html", cwd=directory).returncode == 1
    return directory / "report.html"


def test_markup_in_user_text_is_escaped(page, user_report_path):
    assert_report_renders(page, user_report_path)
    assert page.locator("script, b").count() == 0


def test_refuted_case_is_listed_first(page, user_report_path):
    page.goto(user_report_path.as_uri())
    assert page.locator("li").first.inner_text().startswith(f"disagree {MARKUP}")


def test_usage_error_preserves_an_existing_report(command, tmp_path):
    (tmp_path / "report.html").write_text("existing")
    assert command("run", "unknown", "--html", "report.html", cwd=tmp_path).returncode == 2
    assert (tmp_path / "report.html").read_text() == "existing"


def test_crash_is_reported_in_a_separate_file(command, tmp_path):
    (tmp_path / "report.html").write_text("existing")
    (tmp_path / "cases.py").write_text(
        "from bayesverify.comparisons import Case\nCASES = [Case('crashing', lambda: 1 / 0)]"
    )
    assert command("run", "cases.py", "--html", "report.html", cwd=tmp_path).returncode == 4
    assert (tmp_path / "report.html").read_text() == "existing"
    assert "ZeroDivisionError" in (tmp_path / "report.failed.html").read_text()


@pytest.fixture(scope="module")
def narrow_posterior_figure():
    inputs = {"successes": 43_700, "trials": 98_000, "prior_alpha": 1, "prior_beta": 1}
    return compare(models.beta_binomial.model(**inputs), closed_form.beta_binomial.posterior(**inputs)).plot()


def test_scalar_has_three_plots_with_labelled_axes(narrow_posterior_figure):
    assert [bool(axes.get_xlabel() and axes.get_ylabel()) for axes in narrow_posterior_figure.axes] == [True] * 3


def test_legend_has_enough_digits_to_distinguish_the_estimators(narrow_posterior_figure):
    labels = [text.get_text() for text in narrow_posterior_figure.axes[0].get_legend().get_texts()]
    assert len({label.split()[1] for label in labels if label.startswith("M")}) == 3


def test_error_plot_peaks_at_the_wrong_element():
    with pm.Model() as model:
        pm.Normal("x", shape=20)
    errors = compare(model, mmse={"x": 0.3 * np.eye(20)[7]}, sample=False).plot().axes[1]
    assert errors.lines[0].get_ydata().argmax() == 7


def test_claimed_density_is_plotted_without_draws(poisson_model):
    assert len(compare(poisson_model, {"rate": stats.gamma(5, scale=0.2)}, sample=False).plot().axes) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({}, "needs draws"), ({"kind": "los"}, "Did you mean 'loss'"), ({"var_names": "rat"}, "Did you mean 'rate'")],
)
def test_unavailable_plot_is_refused(poisson_model, arguments, message):
    with pytest.raises(InputError, match=message):
        compare(poisson_model, mmse={"rate": 1}, sample=False).plot(**arguments)
