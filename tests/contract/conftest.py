from tests.contract.stores import backend, connect, fresh_url, store

__all__ = ["backend", "connect", "fresh_url", "store"]
