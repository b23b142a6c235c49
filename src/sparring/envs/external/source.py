"""The factory for `env=external`, whose game is described by the settings or by the first client."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

import pydantic

from sparring.envs import privileged
from sparring.envs.contract import Env, EnvFactory
from sparring.envs.external.description import Description, spaces_to_json
from sparring.envs.external.env import ExternalEnv
from sparring.envs.external.messages import resolve_token
from sparring.envs.external.server import ServerOptions, bind
from sparring.envs.external.training_backend import TrainingBackend
from sparring.errors import ConfigError, unknown_env_key

_REPORT_SECONDS = 60.0


class ExternalEnvFactory(EnvFactory):
    engine, api = "external", "simulators that connect"
    movable = tuple(ServerOptions.model_fields)

    def __init__(self, options: Mapping[str, Any]) -> None:
        options = dict(options)
        actors_see_state = options.pop(privileged.SETTING, None)
        known = [*ServerOptions.model_fields, *Description.model_fields]
        for key in options:
            if key not in known:
                raise unknown_env_key(key, "external", known)
        address = {key: options.pop(key) for key in self.movable if key in options}
        self._server_options = ServerOptions.parse(address, "env")
        game = spaces_to_json(options)
        if "agents" not in game:
            game = self._wait_for_description() | game
        try:
            described = Description.model_validate(game)
            spec = described.spec()
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            raise ConfigError(f"'env.{'.'.join(map(str, first['loc']))}': {first['msg']}.") from None
        except ValueError as error:
            raise ConfigError(f"env.{error}.") from None
        self.spec, setting = privileged.apply_setting(spec, actors_see_state)
        self.settled = self._server_options.serialize() | described.model_dump(exclude_defaults=True) | setting
        self.notes = privileged.notes(self.spec, setting)

    def prepare(self, time_limit: int | None) -> None:
        bind(self._server_options, resolve_token()).close()

    def make(self, env_indices: range, time_limit: int | None) -> Env:
        return ExternalEnv(self.spec, self._server_options, len(env_indices), time_limit)

    def _wait_for_description(self) -> dict[str, Any]:
        backend = TrainingBackend(None, self._server_options)
        self._server_options = self._server_options.model_copy(update={"port": backend.server.port})
        with contextlib.closing(backend.server), backend.changed:
            while not backend.described_spec:
                print(f"Waiting at {backend.server.url} for a simulator to describe its game.", flush=True)
                backend.changed.wait_for(lambda: backend.described_spec, _REPORT_SECONDS)
        return Description.of(backend.described_spec).model_dump()
