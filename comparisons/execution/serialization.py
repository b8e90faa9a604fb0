"""Pickling of tasks that refer to a user's functions."""

import sys
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle


def _is_installed(module: ModuleType) -> bool:
    """Whether `module` is in the standard library, in this package, or in a directory of installed distributions."""
    top_level_name = module.__name__.partition(".")[0]
    if top_level_name in sys.stdlib_module_names or top_level_name == __name__.partition(".")[0]:
        return True
    if (filename := getattr(module, "__file__", None)) is None:
        return False
    path = Path(filename)
    depth = module.__name__.count(".") + (1 if path.stem == "__init__" else 0)
    return depth < len(path.parents) and any(path.parents[depth].glob("*.dist-info"))


def serialize_task(task: Any, user_functions: Iterable[Any]) -> bytes:
    """Pickle `task`. The modules of `user_functions` are pickled by value unless they are installed.

    A worker may be unable to import a script or a test module.
    """
    names = {getattr(getattr(function, "func", function), "__module__", "") for function in user_functions}
    with ExitStack() as stack:
        for name in names - cloudpickle.list_registry_pickle_by_value():
            if (module := sys.modules.get(name)) is not None and not _is_installed(module):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return bytes(cloudpickle.dumps(task))
