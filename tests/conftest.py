import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib
import pymc as pm
import pytest
from hypothesis import settings

matplotlib.use("agg")
settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).parent.parent
COMMAND_TIMEOUT_SECONDS = 600


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def read_reference_data():
    """A function that reads a file of published test data, which is not part of this repository."""

    def read_json(name):
        directory = os.environ.get("BAYESVERIFY_REFERENCE_DATA", ROOT.parent / "shared/reference")
        if not Path(directory, name).is_file():
            pytest.skip(f"published test data is absent: set BAYESVERIFY_REFERENCE_DATA to a directory with {name}")
        return json.loads(Path(directory, name).read_text())

    return read_json


@pytest.fixture(scope="session")
def command():
    """A function that runs the installed `bayesverify` command with the given arguments."""

    def run_command(*arguments, cwd=None):
        executable = Path(sys.executable).with_name("bayesverify")
        return subprocess.run(
            [executable, *map(str, arguments)], cwd=cwd, capture_output=True, text=True, timeout=COMMAND_TIMEOUT_SECONDS
        )

    return run_command


@pytest.fixture
def poisson_model():
    """The posterior is Gamma(5, rate 5)."""
    with pm.Model() as model:
        pm.Poisson("counts", pm.Gamma("rate", alpha=2, beta=1), observed=[0, 1, 2, 0])
    return model


@pytest.fixture
def page():
    """A Chromium page that records the URLs of its requests in `requested`, and its errors in `errors`."""
    from playwright.sync_api import sync_playwright

    executable = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if executable is None:
        pytest.skip("Chromium is not on PATH")
    offline_flags = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=offline_flags)
        browser_page = browser.new_page(viewport={"width": 1280, "height": 900})
        browser_page.requested, browser_page.errors = [], []
        browser_page.on("request", lambda request: browser_page.requested.append(request.url))
        browser_page.on("console", lambda message: message.type == "error" and browser_page.errors.append(message.text))
        browser_page.on("pageerror", lambda error: browser_page.errors.append(str(error)))
        yield browser_page
        browser.close()
