"""The grammar service deployment."""

from grammar_service.service import GrammarService
from grammar_service.store import EmbeddedStore, RedisStore, Store
from grammar_service.workers import Caps
from serve.config import ServerConfig
from serve.deploy.metrics import FleetMeter
from serve.engine.platform import hide_media_packages


class Grammars(GrammarService):
    async def __init__(self, config: ServerConfig) -> None:  # type: ignore[misc]
        hide_media_packages()  # XGrammar imports transformers.
        store: Store = EmbeddedStore(config.store_directory)
        if config.redis_url:
            store = RedisStore(config.redis_url.get_secret_value())
        super().__init__(store, FleetMeter(), Caps())
        await self.start()

    def __del__(self) -> None:
        self.close()
