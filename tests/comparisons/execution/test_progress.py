"""When the status display is visible."""

import io
import multiprocessing
import sys
import time

import pytest
from bayesverify.comparisons.execution.progress import show_progress, show_status


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def attach_stderr(monkeypatch):
    """Replaces standard error within the test's call, since pytest resets it between setup and call."""
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(multiprocessing, "parent_process", lambda: None)

    def attach(stream):
        monkeypatch.setattr(sys, "stderr", stream)
        return stream

    return attach


def display_status(stream, delay_seconds=0, timeout=0.3):
    """Return whether the text appeared within `timeout`."""
    deadline = time.monotonic() + timeout
    with show_status(delay_seconds) as update:
        update("sampling")
        while "sampling" not in stream.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
    return "sampling" in stream.getvalue()


def test_status_appears_on_a_terminal(attach_stderr):
    assert display_status(attach_stderr(Terminal()), timeout=30)


def test_status_is_hidden_before_the_delay(attach_stderr):
    assert not display_status(attach_stderr(Terminal()), delay_seconds=60)


def test_status_is_hidden_in_a_pipe(attach_stderr):
    assert not display_status(attach_stderr(io.StringIO()))


def test_status_is_hidden_in_a_worker(attach_stderr, monkeypatch):
    monkeypatch.setattr(multiprocessing, "parent_process", multiprocessing.current_process)
    assert not display_status(attach_stderr(Terminal()))


def test_status_is_hidden_inside_a_progress_bar(attach_stderr):
    terminal = attach_stderr(Terminal())
    with show_progress("data sets", 3):
        assert not display_status(terminal)
    assert "data sets" in terminal.getvalue()
