"""Servers, and training on several workers."""

from evergraph.cluster.server import Server
