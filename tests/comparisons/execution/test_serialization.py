"""Which of a user's functions are pickled by value."""

import importlib
import pickle
import sys

import pymc as pm
import pytest
from bayesverify.comparisons.execution.serialization import serialize_task


@pytest.fixture
def user_function(tmp_path, monkeypatch):
    package = tmp_path / "user_package"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "functions.py").write_text("def double(value): return 2 * value")
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("user_package.functions").double
    del sys.modules["user_package"], sys.modules["user_package.functions"]


def test_function_of_a_local_module_is_copied(user_function):
    loaded = pickle.loads(serialize_task(user_function, [user_function]))
    assert loaded is not user_function and loaded(2) == 4


def test_function_installed_outside_site_packages_is_imported(user_function, tmp_path):
    (tmp_path / "user_package-1.0.dist-info").mkdir()
    assert pickle.loads(serialize_task(user_function, [user_function])) is user_function


def test_model_keeps_its_class(poisson_model):
    assert type(pickle.loads(serialize_task(poisson_model, [poisson_model]))) is pm.Model
