"""Connections to servers, shared by status stores, indexers and metrics sinks."""
