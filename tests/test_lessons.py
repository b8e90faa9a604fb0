import runpy
import socket
import subprocess
import sys
import time
from contextlib import suppress
from types import SimpleNamespace

import matplotlib.pyplot as plt
import pytest
from bayesverify.comparisons.backend.log_density_graph import LogDensityGraph

SERVER_TIMEOUT_SECONDS = 60
POLL_INTERVAL_SECONDS = 0.2

# By lesson, then by variable. The initial solution of each exercise is wrong.
EXPECTED_VERDICTS = {
    "1_three_losses": {"result": "agree", "exercise": "disagree"},
    "2_sampling_versus_analytics": {"result": "agree", "exercise": "disagree"},
    "3_gaussian_linear_model": {"result": "agree", "exercise": "disagree"},
    "4_wiener_filter": {"exercise": "disagree"},
    "5_find_the_slip": {"first": "disagree", "second": "disagree", "third": "disagree", "fourth": "inconclusive"},
}


def test_every_lesson_has_expected_verdicts(root):
    assert {path.stem for path in root.glob("lessons/*.py")} == set(EXPECTED_VERDICTS)


@pytest.mark.parametrize("lesson", EXPECTED_VERDICTS)
def test_a_lesson_gives_its_expected_verdicts(root, lesson):
    _, definitions = runpy.run_path(str(root / f"lessons/{lesson}.py"))["app"].run()
    plt.close("all")
    assert {name: definitions[name].verdict for name in EXPECTED_VERDICTS[lesson]} == EXPECTED_VERDICTS[lesson]


def test_changing_a_slider_does_not_recompile_the_model(root, monkeypatch):
    app = runpy.run_path(str(root / "lessons/1_three_losses.py"))["app"]
    first = app.run()[1]["result"]
    monkeypatch.setattr(LogDensityGraph, "__init__", None)
    monkeypatch.setattr("pytensor.function", None)
    for heads, alpha in ((0, 0.5), (6, 2), (12, 1.25)):
        sliders = {name: SimpleNamespace(value=value) for name, value in (("heads", heads), ("alpha", alpha))}
        updated = app.run(defs=sliders)[1]["result"]
        assert updated.verdict == "agree" and updated.draws["p"].mean() != first.draws["p"].mean()
    plt.close("all")


def wait_until_listening(port):
    deadline = time.monotonic() + SERVER_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(POLL_INTERVAL_SECONDS)
    pytest.fail(f"no server listened on port {port} within {SERVER_TIMEOUT_SECONDS} s")


def test_changing_a_slider_in_the_browser_updates_the_result_and_the_plot(root, page):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    lesson = root / "lessons/1_three_losses.py"
    server_command = [
        sys.executable,
        "-m",
        "marimo",
        "run",
        lesson,
        "--headless",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    with subprocess.Popen(server_command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as server:
        try:
            wait_until_listening(port)
            page.route(lambda url: not url.startswith(f"http://127.0.0.1:{port}"), lambda route: route.abort())
            page.goto(f"http://127.0.0.1:{port}")
            page.get_by_text("0.13333").first.wait_for(timeout=180_000)  # the MMSE for one head: 2 / 15
            initial_image = page.locator("img").first.get_attribute("src")
            page.get_by_role("slider").first.press("End")
            page.get_by_text("0.86667").first.wait_for(timeout=60_000)  # and for twelve: 13 / 15
            assert page.locator("img").first.get_attribute("src") != initial_image
        finally:
            server.kill()
