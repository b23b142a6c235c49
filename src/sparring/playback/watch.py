"""The `watch` command: a video of a strategy's play if the game renders pictures, and otherwise a transcript."""

from __future__ import annotations

import importlib.util
import itertools
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sparring import storage
from sparring.config.layers import SettingsDict
from sparring.config.spelling import slug
from sparring.envs.renderer import Scene
from sparring.errors import ConfigError, missing_extra
from sparring.evaluation.matches import Matches, MatchOptions
from sparring.experiment import searching
from sparring.experiment.strategy_lookup import label_of
from sparring.ops.seeding import named_seed
from sparring.options import option
from sparring.playback import video
from sparring.playback.episode_stepper import EpisodeStepper, Step, draw_players, indented

_PROGRESS_SECONDS = 10

#: A step or a heading, and how the game looks after it.
Event = tuple[Step | str, Scene]


class WatchOptions(MatchOptions, episodes=1):
    steps: int = option(1000, "Cut each episode off after this many steps.", ge=1)
    fps: float | None = option(None, "Steps per second of video. By default, the game's rate.", ge=0.1, le=1000)


class WatchSession:
    """The constructor checks the request, and `save` plays the episodes and writes the file."""

    def __init__(
        self, strategy: Any, path: Path | None, settings: SettingsDict, options: WatchOptions, trust: bool
    ) -> None:
        self._path = path and _require_writable(path)
        self._options, self._matches = options, Matches([strategy], settings, options, trust)
        self._wants_text = path is not None and path.suffix.lower() == ".txt"
        self._default_stem = slug(Path(label_of(strategy)).name.partition(".")[0]) or "strategy"
        self._episodes: list[dict[str, Any]] = []
        self._should_render = True

    def save(self, on_progress: Callable[[str], object] = id) -> dict[str, Any]:
        """`on_progress` is called with a message every few seconds."""
        game, path, transcript = self._matches.game, self._path, None
        if not os.environ.get("DISPLAY"):  # pygame and MuJoCo must be told not to look for one
            os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
            os.environ.setdefault("MUJOCO_GL", "osmesa")
        with EpisodeStepper(game, self._wants_text) as stepper:
            events = self._events(stepper, on_progress)
            _, first_scene = first = next(events)
            events = itertools.chain([first], events)
            if isinstance(first_scene, np.ndarray):
                path = path or _require_writable(Path(f"{self._default_stem}.gif").absolute())
                pictures = (scene for _, scene in events if isinstance(scene, np.ndarray))
                encode = video.mp4 if path.suffix.lower() == ".mp4" else video.gif
                content = encode(pictures, self._options.fps or stepper.renderer.pace)
            elif path is None or self._wants_text:
                transcript = "\n".join([f"{video.MARKER}: {game.name}", *self._transcript_lines(events)]) + "\n"
                content = transcript.encode(errors="backslashreplace")
            else:
                raise ConfigError(
                    f"env '{game.name}' gives no pictures. For a transcript, name a .txt file, or none. For a video, "
                    "your environment needs a render() that returns [height, width, 3] bytes; and if that depends "
                    "on a render_mode, your class or function must take one."
                )
        if path:
            storage.make_room(path)
            storage.write_atomically(path, content)
        return {"path": path and str(path), "env": game.name, "episodes": self._episodes, "transcript": transcript}

    def _events(self, stepper: EpisodeStepper, on_progress: Callable[[str], object]) -> Iterator[Event]:
        options, reported_at = self._options, time.monotonic()
        prepare = searching.preparer(lambda _: self._matches.game)
        for episode in range(options.episodes):
            seed, steps, ended = named_seed(options.seed, "watch", episode), 0, False
            stepper.reset(seed)
            players = draw_players(self._matches.lineups[0], seed, options.greedy, prepare)
            yield f"Episode {episode + 1}", self._render(stepper)
            for step in itertools.islice(stepper.steps(players), options.steps):
                steps, ended = steps + 1, step.ended
                if time.monotonic() > reported_at + _PROGRESS_SECONDS:
                    reported_at = time.monotonic()
                    on_progress(f"episode {episode + 1}, step {steps:,}")
                yield step, self._render(stepper, step)
            returns = stepper.team_returns()
            self._episodes.append({"steps": steps, "ended": ended, "returns": returns})
            yield ("Returns: " if ended else "Cut short. Returns so far: ") + _format_rewards(returns), None

    def _render(self, stepper: EpisodeStepper, step: Step | None = None) -> Scene:
        """A turn-based game that renders no text is shown as the next agent to move sees it."""
        if step and step.ended and not stepper.renderer.sees_endings:
            return None
        scene = stepper.renderer.render() if self._should_render else None
        if isinstance(scene, str) or (scene is not None and not self._wants_text):
            return scene
        if scene is not None:  # a transcript has no use for pictures, and some take seconds each
            self._should_render = False
        agents = stepper.acting_agents() or list(step.moves if step else ())
        if self._matches.game.source.spec.turn_based and agents and (view := stepper.view(agents[0])):
            return f"{agents[0]} sees:" + (f"\n{view}" if "\n" in view else f" {view}")
        return None

    def _transcript_lines(self, events: Iterator[Event]) -> Iterator[str]:
        agents, last_scene = self._matches.game.source.spec.agents, ""
        for step, scene in events:
            if isinstance(step, str):
                last_scene = ""
                yield f"\n{step}"
            else:
                rewards = {agent: float(reward) for agent, reward in zip(agents, step.rewards, strict=True) if reward}
                moves = ", ".join(f"{agent}: {move}" for agent, move in step.moves.items()) or "nobody moves"
                yield f"\n{moves}  (rewards: {_format_rewards(rewards)})" if rewards else f"\n{moves}"
            if isinstance(scene, str) and scene.strip() and scene != last_scene:
                last_scene = scene
                yield indented(scene)


def _format_rewards(rewards: dict[str, float]) -> str:
    return ", ".join(f"{name} {reward:+z.4g}" for name, reward in rewards.items())


def _require_writable(path: Path) -> Path:
    if path.suffix.lower() not in (".gif", ".mp4", ".txt"):
        raise ConfigError(f"'{path}' should end in .gif or .mp4 for a video, or in .txt for a transcript.")
    if path.suffix.lower() == ".mp4" and not importlib.util.find_spec("av"):
        raise missing_extra("an MP4 needs the package av, though a GIF does not", "video")
    storage.require_replaceable(path, "video or transcript", _has_marker)
    return path


def _has_marker(path: Path) -> bool:
    """A transcript begins with the marker. A video has it in a comment, which an MP4 puts at the end of the file."""
    marker = video.MARKER.encode()
    return storage.starts_with(marker, path) if path.suffix.lower() == ".txt" else marker in path.read_bytes()
