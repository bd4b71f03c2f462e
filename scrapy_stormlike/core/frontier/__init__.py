"""Buffers, leases and group commit, between the scheduler and a status store."""
