import os
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest
from hypothesis import settings

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _close_figures():
    """shap draws on whichever figure an earlier test left open."""
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def data_folder():
    """The real Adult and COMPAS files, which are not part of the repository."""
    folder = Path(
        os.environ.get("FAIRNESS_SHAP_DATA") or Path(__file__).parents[2] / "shared" / "data"
    )
    if not (folder / "adult.data").is_file():
        pytest.skip(f"the Adult and COMPAS files are not in {folder}")
    return folder
