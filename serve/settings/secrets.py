"""Secrets come from the environment, and no message ever quotes one."""

from collections.abc import Mapping
from typing import NamedTuple

from pydantic import SecretStr

from serve.config import ServerConfig
from serve.errors import StartupError

VARIABLES = {
    "api_key": "CALLSEAL_API_KEY",
    "more_api_keys": "CALLSEAL_MORE_API_KEYS",
    "redis_url": "CALLSEAL_REDIS",
}


class Secrets(NamedTuple):
    api_key: SecretStr | None = None
    more_api_keys: tuple[SecretStr, ...] = ()
    redis_url: SecretStr | None = None


def read_secrets(
    environment: Mapping[str, str], api_key: str | None = None, redis_url: str | None = None
) -> Secrets:
    """The arguments are the flags, which win."""
    found = {field: environment.get(name, "") for field, name in VARIABLES.items()}
    redis = _secret(redis_url or found["redis_url"])
    if redis and not redis.get_secret_value().startswith(("redis://", "rediss://", "unix://")):
        source = "--redis" if redis_url else VARIABLES["redis_url"]
        raise StartupError(f"{source} takes a URL that begins redis://, rediss:// or unix://")
    more = map(_secret, found["more_api_keys"].split(","))
    return Secrets(_secret(api_key or found["api_key"]), tuple(filter(None, more)), redis)


def require_key(config: ServerConfig, reason: str) -> None:
    if not (config.api_keys or config.allow_unauthenticated):
        raise StartupError(
            f"{reason}; set {VARIABLES['api_key']}, or let anyone in with "
            "--allow-unauthenticated (`allow_unauthenticated: true`)"
        )


def _secret(text: str) -> SecretStr | None:
    """A secret that was made from a file often ends in a newline."""
    return SecretStr(text.strip()) or None
