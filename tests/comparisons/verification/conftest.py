import numpy as np
import pytest


@pytest.fixture(autouse=True)
def ignore_floating_point_errors():
    """The public functions run all computations in this state."""
    with np.errstate(all="ignore"):
        yield
