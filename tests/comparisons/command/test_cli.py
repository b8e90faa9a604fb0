"""The bayesverify command."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

HEADER = """
import os, time
import pymc as pm
from bayesverify.comparisons import Case

def model():
    with pm.Model() as built:
        pm.Poisson("counts", pm.Gamma("rate", 2, 1), observed=[0, 1, 2, 0])
    return built

RIGHT = Case("right [bold]", model, mmse={"rate": 1}, sample=False)
WRONG = Case("wrong", model, mmse={"rate": 1.1}, sample=False)
UNDECIDED = Case("open", model, mmse={"rate": 1}, tolerance=0, margin=1e-9, idata={"rate": [[1, 2]]})
RAISES = Case("raises", lambda: 1 / 0, mmse={"rate": 1})
DIES = Case("dies", lambda: os._exit(9), mmse={"rate": 1})
INVALID = Case("invalid", model, mmse={"rat": 1})
"""


def write_cases(directory, case_names):
    (directory / "cases.py").write_text(f"{HEADER}\nCASES = [{case_names}]")
    return directory / "cases.py"


def test_results_do_not_depend_on_the_number_of_jobs(command, tmp_path):
    names = ["placenta-previa", "gamma_poisson", "signal-independent"]
    runs = [command("run", *names, "--jobs", jobs, "--seed", 5, "--json", tmp_path / f"{jobs}.json") for jobs in (1, 2)]
    assert [(run.returncode, run.stderr) for run in runs] == [(0, "")] * 2
    assert runs[0].stdout == runs[1].stdout and "4 agree (seed 5)" in runs[0].stdout
    document, other = (json.loads((tmp_path / f"{jobs}.json").read_text()) for jobs in (1, 2))
    assert document == other and (document["format"], document["verdict"]) == (1, "agree")
    checks = document["cases"][0]["checks"]
    assert {check["estimator"] for check in checks if check["method"] == "sampled"} == {"mmse", "mmae", "map"}


@pytest.mark.parametrize(
    ("case_names", "status", "message"),
    [
        ("RIGHT, UNDECIDED", 3, "right [bold]: agree"),
        ("UNDECIDED, WRONG", 1, "formula wrong"),
        ("DIES, WRONG, RAISES, RIGHT", 4, "ZeroDivisionError: division by zero (cases.py, line"),
        ("RAISES, INVALID, RIGHT", 2, "Did you mean 'rate'"),
    ],
)
def test_exit_code_is_the_most_severe_status_of_all_cases(command, tmp_path, case_names, status, message):
    run = command("run", write_cases(tmp_path, case_names), "--json", tmp_path / "out.json", "--jobs", 1)
    assert run.returncode == status and message in run.stdout and "Traceback" not in run.stdout + run.stderr
    expected = {"RIGHT": "agree", "WRONG": "disagree", "UNDECIDED": "inconclusive", "INVALID": "invalid"}
    statuses = [case["status"] for case in json.loads((tmp_path / "out.json").read_text())["cases"]]
    assert statuses == [expected.get(name, "crashed") for name in case_names.split(", ")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "placenta"], "Did you mean 'placenta-previa'"),
        (["list", "weiner"], "Did you mean 'wiener'"),
        (["derivations", "slip"], "Did you mean 'slips'"),
        (["run", "missing.py"], "there is no file missing.py"),
        (["run", "empty.py"], "must define CASES"),
        (["run", "broken.py"], "SyntaxError"),
        (["run", "--jobs", "0"], "jobs"),
        (["run", "--json", "no/directory.json"], "cannot write"),
        (["run", "--html", "empty.py"], "would be overwritten"),
    ],
)
def test_usage_error_exits_with_code_2(command, tmp_path, arguments, message):
    (tmp_path / "empty.py").write_text("")
    (tmp_path / "broken.py").write_text("def (")
    run = command(*arguments, cwd=tmp_path)
    assert run.returncode == 2 and message in run.stderr and "Traceback" not in run.stderr


def test_no_sampling_option_omits_sampled_checks(command, root):
    run = command("run", root / "examples/my_cases.py", "--no-sampling")
    assert run.returncode == 0 and "2 agree" in run.stdout and "sampled" not in run.stdout


def test_list_shows_the_cases_of_a_file(command, root):
    assert "two estimators" in command("list", root / "examples/my_cases.py").stdout


@pytest.mark.skipif(sys.platform == "win32", reason="signals a process group")
@pytest.mark.parametrize(
    ("send_signal", "exit_code"),
    [(lambda pid: os.killpg(pid, signal.SIGINT), 130), (lambda pid: os.kill(pid, signal.SIGTERM), 143)],
    ids=["SIGINT", "SIGTERM"],
)
def test_signal_stops_the_run_and_its_workers(tmp_path, send_signal, exit_code):
    blocking_case = "Case('blocking_case', lambda: (open('started', 'w').close(), time.sleep(900)), mmse={'rate': 1})"
    arguments = [
        Path(sys.executable).with_name("bayesverify"),
        "run",
        write_cases(tmp_path, f"RIGHT, {blocking_case}"),
        "--jobs",
        "1",
    ]
    with subprocess.Popen(
        arguments,
        cwd=tmp_path,
        start_new_session=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as run:
        while not (tmp_path / "started").exists() and run.poll() is None:
            time.sleep(0.1)
        children = psutil.Process(run.pid).children(recursive=True)
        send_signal(run.pid)
        output = run.communicate(timeout=60)[0]
    assert run.returncode == exit_code and "Traceback" not in output
    assert exit_code != 130 or "right [bold]: agree" in output
    assert children and all(
        child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, timeout=2)[1]
    )
