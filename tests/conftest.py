import signal

import hypothesis
import pytest

import sparring
from sparring.envs.trees import build, verify

hypothesis.settings.register_profile(
    "sparring", derandomize=True, database=None, deadline=None, max_examples=40,
    suppress_health_check=list(hypothesis.HealthCheck),
)  # fmt: skip
hypothesis.settings.load_profile("sparring")

# A shell's background job inherits an ignored SIGINT, and would pass that on to the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _in_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _with_short_walks(request, monkeypatch):
    """Walking a game and holding its tree against play take longer than most tests' training."""
    if request.path.parent.name != "trees" and not request.node.get_closest_marker("full"):
        monkeypatch.setitem(build.QUICK_NODES, "python", 2000)
        monkeypatch.setattr(verify, "STEPS", 50)


@pytest.fixture(scope="session")
def kuhn_run(tmp_path_factory):
    """A finished PSRO run. Tests only read it."""
    out = tmp_path_factory.mktemp("kuhn")
    return sparring.train("kuhn-psro", stop={"iterations": 5}, runtime="inline", out=out, quiet=True)
