"""The package as users install it, run outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest
from bayesverify.comparisons.catalog.cases import CASES
from uv import find_uv_bin

DISTRIBUTED_PATHS = ("closed_form", "models", "comparisons", "pyproject.toml", "README.md")


def run_command(*command, cwd, check=True):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("VIRTUAL_ENV", "PYTEST_"))}
    process = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert not check or process.returncode == 0, process.stdout + process.stderr
    return process


@pytest.fixture
def source_directory(root, tmp_path):
    directory = tmp_path / "source"
    directory.mkdir()
    for name in DISTRIBUTED_PATHS:
        (shutil.copytree if (root / name).is_dir() else shutil.copy)(root / name, directory / name)
    return directory


def install_package(tmp_path, *requirements):
    """Create an environment, and a user's directory that has its own module named `models`."""
    run_command(find_uv_bin(), "venv", "--python", sys.executable, "environment", cwd=tmp_path)
    run_command(find_uv_bin(), "pip", "install", "--python", "environment", *requirements, cwd=tmp_path)
    directory = tmp_path / "user"
    directory.mkdir()
    (directory / "models.py").write_text("import pymc as pm\nwith pm.Model() as mine:\n    pm.Gamma('rate', 5, 5)")
    (directory / "cases.py").write_text(
        "import models\nfrom bayesverify.comparisons import Case\nCASES = [Case('mine', models.mine, mmse={'rate': 1})]"
    )
    return tmp_path / "environment/bin", directory


def test_an_installed_wheel_runs_the_built_in_cases(source_directory, tmp_path):
    run_command(find_uv_bin(), "build", "--python", sys.executable, cwd=source_directory)
    bin_directory, directory = install_package(tmp_path, *source_directory.glob("dist/*.whl"))
    output = run_command(
        bin_directory / "bayesverify", "run", "cases.py", *(case.name for case in CASES), cwd=directory
    ).stdout
    assert f"{len(CASES) + 1} agree" in output


@pytest.mark.skipif(not shutil.which("git"), reason="needs git on PATH")
def test_a_git_installation_runs_the_cases_and_detects_an_injected_bug(root, source_directory, tmp_path):
    run_command("git", "init", cwd=source_directory)
    run_command("git", "add", ".", cwd=source_directory)
    run_command(
        "git", "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m", "test", cwd=source_directory
    )
    project = shutil.copytree(root / "examples/guarded_estimator", tmp_path / "project")
    bin_directory, directory = install_package(tmp_path, f"git+{source_directory.as_uri()}", "--editable", project)
    run_command(bin_directory / "bayesverify", "run", cwd=directory)
    run_command(bin_directory / "bayesverify", "run", "cases.py", "--html", "report.html", cwd=directory)

    run_command(bin_directory / "pytest", cwd=project)
    library = project / "rates.py"
    library.write_text(library.read_text().replace("len(counts)", "sum(count > 0 for count in counts)"))
    failed_run = run_command(bin_directory / "pytest", cwd=project, check=False)
    assert failed_run.returncode == 1 and "data = {'counts': np.array(" in failed_run.stdout
