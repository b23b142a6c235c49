import collections
import compileall
import gc
import signal
from pathlib import Path

import hypothesis
import pytest

import sparring
from sparring.envs.trees import build, verify
from sparring.reports import load_runs

#: The tests in these folders train many tiny runs, and never read the report that a run writes as it ends.
WITHOUT_REPORTS = {
    "deployment", "envs", "evaluation", "experience", "experiment", "learners", "methods", "playback", "policies",
    "replay", "trees",
}  # fmt: skip

hypothesis.settings.register_profile(
    "sparring", derandomize=True, database=None, deadline=None, max_examples=40,
    suppress_health_check=list(hypothesis.HealthCheck),
)  # fmt: skip
hypothesis.settings.load_profile("sparring")

# A shell's background job inherits an ignored SIGINT, and would pass that on to the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The command and the workers do the same, so that the objects of torch and Numba are not scanned again and again.
gc.set_threshold(50_000)


def pytest_configure(config):
    """Under PYTHONDONTWRITEBYTECODE, each process that a test starts would compile Sparring's source again."""
    if not hasattr(config, "workerinput"):
        compileall.compile_dir(Path(sparring.__file__).parent, quiet=2)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    counts = collections.Counter()
    for item in items:
        if (mark := item.get_closest_marker("full_after")) and not item.get_closest_marker("full"):
            counts[item.function] += 1
            if counts[item.function] > mark.args[0]:
                item.add_marker("full")


@pytest.fixture(autouse=True)
def _in_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _with_short_walks(request, monkeypatch):
    """Walking a game and holding its tree against play take longer than most tests' training."""
    if request.path.parent.name != "trees" and not request.node.get_closest_marker("full"):
        monkeypatch.setitem(build.QUICK_NODES, "python", 2000)
        monkeypatch.setattr(verify, "STEPS", 50)


@pytest.fixture(autouse=True)
def _without_unread_reports(request, monkeypatch):
    """A report takes a third of a tiny run's time."""
    if request.path.parent.name in WITHOUT_REPORTS and not request.node.get_closest_marker("full"):
        monkeypatch.setattr(load_runs, "report_or_warn", lambda *_: None)


@pytest.fixture(scope="session")
def kuhn_run(tmp_path_factory):
    """A finished PSRO run. Tests only read it."""
    out = tmp_path_factory.mktemp("kuhn")
    return sparring.train("kuhn-psro", stop={"iterations": 5}, runtime="inline", out=out, quiet=True)
