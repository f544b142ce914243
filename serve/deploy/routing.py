"""Has Ray Serve route by conversation.

Ray's own consistent-hash router leaves a replica only when it is full, however idle the rest."""

import uuid
from typing import Any

from ray.serve.config import RequestRouterConfig
from ray.serve.request_router import RequestRouter

from serve.deploy.affinity import preferred_replica


class ConversationRouter(RequestRouter):  # type: ignore[misc]
    async def choose_replicas(
        self, candidate_replicas: list[Any], pending_request: Any = None
    ) -> list[list[Any]]:
        """Ray takes the least loaded replica of the first rank that has room."""
        pending_request.routing_context.should_backoff = True
        replicas = {replica.replica_id.unique_id: replica for replica in candidate_replicas}
        known = self.replica_queue_len_cache
        loads = {name: known.get(replica.replica_id) or 0 for name, replica in replicas.items()}
        key = pending_request.metadata.session_id or uuid.uuid4().hex
        return [[replicas[preferred_replica(key, loads)]], candidate_replicas]


REPLICA_OPTIONS: dict[str, Any] = {
    "request_router_config": RequestRouterConfig(
        request_router_class=ConversationRouter,
        max_backoff_s=0.1,  # A freed place stays empty for up to this long.
    )
}
