import pytest
from harness import command


@pytest.mark.parametrize(
    ("word", "advised"), [("learner=ppo,dqn", True), ("learner.lr=0.1,0.01", True), ("learner=pp0", False)]
)
def test_a_sweep_that_lacks_over_is_told_so(word, advised):
    result = command("sweep", "kuhn-psro", word)
    assert result.returncode == 2
    assert (f"write --over {word}" in result.stderr) == advised
