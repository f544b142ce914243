"""The grammar service deployment."""

import os

from grammar_service.service import GrammarService
from grammar_service.store import EmbeddedStore, RedisStore, Store
from grammar_service.workers import Caps
from serve.config import ServerConfig
from serve.deploy.metrics.meter import FleetMeter
from serve.deploy.node import store_directory
from serve.engine.platform import hide_media_packages
from serve.settings.secrets import redis_from


class Grammars(GrammarService):
    async def __init__(self, config: ServerConfig) -> None:  # type: ignore[misc]
        hide_media_packages()  # XGrammar imports transformers.
        redis = redis_from(os.environ, config) if config.on_cluster else config.redis_url
        store: Store = (
            RedisStore(redis.get_secret_value())
            if redis
            else EmbeddedStore(store_directory(config))
        )
        super().__init__(store, FleetMeter(), Caps())
        await self.start()

    def __del__(self) -> None:
        self.close()
