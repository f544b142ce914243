"""The config of a server that has one model."""

from serve.config import ModelConfig, ServerConfig


def one_model(**settings):
    """Settings are given side by side, as in a file."""
    own = {name: settings.pop(name) for name in ModelConfig.model_fields.keys() & settings.keys()}
    return ServerConfig(**{"models": [ModelConfig(**own)]} | settings)
