"""Secrets, which no message ever quotes."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from pydantic import SecretStr

from serve.config import ServerConfig
from serve.errors import StartupError

VARIABLES = {
    "api_key": "CALLSEAL_API_KEY",
    "more_api_keys": "CALLSEAL_MORE_API_KEYS",
    "redis_url": "CALLSEAL_REDIS",
}


def with_keys_from(environment: Mapping[str, str], config: ServerConfig) -> ServerConfig:
    """Unless the config has keys of its own."""
    if config.api_keys:
        return config
    more = environment.get(VARIABLES["more_api_keys"], "").split(",")
    keys = {
        "api_key": _stripped(SecretStr(environment.get(VARIABLES["api_key"], ""))),
        "more_api_keys": tuple(filter(None, (_stripped(SecretStr(key)) for key in more))),
    }
    return config.model_copy(update=keys)


def with_vllms_key(environment: Mapping[str, str], config: ServerConfig) -> ServerConfig:
    """A server that `VLLM_API_KEY` has guarded must not come up open in Callseal's hands."""
    key = _stripped(SecretStr(environment.get("VLLM_API_KEY", "")))
    return config if config.api_keys else config.model_copy(update={"api_key": key})


def redis_from(environment: Mapping[str, str], config: ServerConfig) -> SecretStr | None:
    name = VARIABLES["redis_url"]
    return config.redis_url or _redis(SecretStr(environment.get(name, "")), name)


def tidy_secrets(config: ServerConfig, redis_source: str) -> ServerConfig:
    tidied = {
        "api_key": _stripped(config.api_key),
        "more_api_keys": tuple(filter(None, map(_stripped, config.more_api_keys))),
        "redis_url": _redis(config.redis_url, redis_source),
    }
    return config.model_copy(update=tidied)


def require_key(config: ServerConfig, reason: str) -> None:
    if not (config.api_keys or config.allow_unauthenticated):
        raise StartupError(
            f"{reason}; set {VARIABLES['api_key']}, or let anyone in with "
            "--allow-unauthenticated (`allow_unauthenticated: true`)"
        )


def _redis(given: SecretStr | None, source: str) -> SecretStr | None:
    url = _stripped(given)
    if url and not url.get_secret_value().startswith(("redis://", "rediss://", "unix://")):
        raise StartupError(f"{source} takes a URL that begins redis://, rediss:// or unix://")
    try:
        _ = url and urlsplit(url.get_secret_value()).port
    except ValueError:  # Its message would quote part of the password.
        raise StartupError(f"{source} is not a valid URL; percent-encode its password") from None
    return url


def _stripped(secret: SecretStr | None) -> SecretStr | None:
    """A secret that was made from a file often ends in a newline."""
    text = secret.get_secret_value().strip() if secret else ""
    return SecretStr(text) if text else None
