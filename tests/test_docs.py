"""The examples in the docs and in the docstrings run."""

import doctest
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from bayesverify import closed_form, comparisons

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MODULES = [f"closed_form.{module.name}" for module in pkgutil.iter_modules(closed_form.__path__)] + [
    "comparisons.api.compare"
]


def extract_examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if extract_examples(page)], ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page):
    namespace = {}
    for example in extract_examples(page):
        exec(example, namespace)
    for name, function in list(namespace.items()):
        if name.startswith("test_") and not inspect.signature(function).parameters:
            function()
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_point_to_existing_files(page):
    assert [
        link for link in re.findall(r"\]\((?!http)([\w./-]+)", page.read_text()) if not (page.parent / link).exists()
    ] == []


def test_docstring_examples_pass():
    results = [doctest.testmod(importlib.import_module(f"bayesverify.{module}")) for module in MODULES]
    assert sum(result.attempted for result in results) and not any(result.failed for result in results)


def test_api_page_names_every_public_object_and_argument():
    text = (ROOT / "docs/api.md").read_text()
    for name in comparisons.__all__:
        public_object = getattr(comparisons, name)
        arguments = inspect.signature(public_object).parameters if inspect.isfunction(public_object) else []
        assert [word for word in (name, *arguments) if not re.search(rf"\b{word}\b", text)] == []
