import gc
import os
from uuid import uuid4

import pytest

from tests.workspace import SCRIPTED, SLEEP, Workspace, script_writing, sleep_rows

os.environ["LOKY_MAX_CPU_COUNT"] = "1"  # the tests themselves keep every core busy

# These have few tests and take long. Started last, each would leave the other cores idle.
LONG_FILES = (
    "test_worked_pages.py",
    "test_cluster.py",
    "test_model_posterior.py",
    "test_crashes.py",
    "test_random_histories.py",
    "test_core.py",
    "test_notebook.py",
)


def pytest_configure(config):
    config.option.loadscopereorder = False  # or xdist starts the files that have the most tests


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in LONG_FILES)


def pytest_addoption(parser):
    purpose = "follow the fine-tuning page on the model that it names, and not on a tiny one"
    parser.addoption("--real-model", action="store_true", help=purpose)


@pytest.fixture(autouse=True, scope="session")
def _no_waiting_for_the_disk():
    """No test cuts the power. tests/ledger/test_files.py checks what is synced, and when."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield


@pytest.fixture(autouse=True)
def _quick_collections():
    """Unloading a model collects garbage, which need not walk all that earlier tests imported."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _own_configuration(monkeypatch, tmp_path_factory):
    """Each test is a user who has allowed nothing, and none touches the real user's consent."""
    folder = tmp_path_factory.getbasetemp() / "configurations" / uuid4().hex
    monkeypatch.setenv("BEFOREHAND_CONFIG", str(folder))


@pytest.fixture
def no_pages(monkeypatch):
    """For tests that report many times, and read no page."""
    for name in ("render", "render_index"):
        monkeypatch.setattr(f"beforehand.report.pages.{name}", lambda *_, **__: None)


@pytest.fixture
def draft(tmp_path):
    return Workspace(tmp_path / "workspace", SLEEP)


@pytest.fixture
def frozen(draft):
    draft.cli("freeze")
    return draft


@pytest.fixture
def collected(frozen):
    frozen.add(sleep_rows())
    return frozen


@pytest.fixture
def scripted(tmp_path):
    """Frozen, with a script that makes its table."""
    workspace = Workspace(tmp_path / "workspace", SCRIPTED)
    workspace.write("make.py", script_writing(sleep_rows()))
    workspace.cli("freeze")
    return workspace
