"""Servers, partitioning and transport. gRPC is imported only when a program uses a cluster."""

from typing import Any

from evergraph.session.engine import SCHEMES, Engine


class _Grpc:
    def connect(self, target: str, config: Any) -> Engine:
        from evergraph.cluster.client import ClusterEngine

        return ClusterEngine(target, config)

    def reset(self, target: str, containers: list[str], config: Any) -> None:
        from evergraph.cluster.client import reset

        reset(target, containers, config)


SCHEMES["grpc://"] = _Grpc()
