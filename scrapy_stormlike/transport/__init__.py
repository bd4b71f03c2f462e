"""Connections: where they go, how they get there and whom they trust."""
