"""A released run of every learner, method and model loads, plays the same and resumes, and no saved key is renamed."""

import contextlib
import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from formats import components, interfaces

import sparring

RELEASE = Path(__file__).with_name("1")
with tarfile.open(RELEASE / components.ARCHIVE) as archive:
    PLAY = json.load(archive.extractfile("play.json"))


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(RELEASE / components.ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize("name", PLAY)
def test_a_released_run_plays_the_same_and_resumes_with_the_same_keys(released, name):
    with contextlib.chdir(released):
        np.testing.assert_allclose(components.play_of(name), PLAY[name], rtol=1e-4, atol=1e-6)
        keys, summary = components.saved_keys(name), sparring.open(name).summary
        assert components.resume(name).summary["steps"] > summary["steps"]
        lost = set(keys) - set(components.saved_keys(name))
        # A tree's nodes hold their rewards, so its environment no longer saves what it has paid.
        assert not {key for key in lost if "/env/paid" not in key}


def test_programs_find_every_key_that_a_release_gave_them():
    then, now = json.loads((RELEASE / interfaces.FILE).read_text()), interfaces.interfaces()
    assert {name: missing for name in then if (missing := set(then[name]) - set(now[name]))} == {}


def test_a_released_run_of_a_board_keeps_its_separate_networks(released):
    with contextlib.chdir(released):
        teams = {team: {"policy": "model-cnn"} for team in ("player_0", "player_1")}
        settings = {"env": "openspiel/tic_tac_toe", "teams": teams, "rollout": components.ROLLOUT}
        assert sparring.train(**components.SHARED, **settings).config["learner"]["share_encoder"] is False
        with pytest.raises(sparring.ConfigError, match="share_encoder' is False for team 'player_0'"):
            sparring.resume("model-cnn", learner={"share_encoder": True}, stop={"iterations": 4}, quiet=True)
        assert components.resume("model-cnn").config["learner"]["share_encoder"] is False
