"""Rules about statuses, intervals, metadata and pacing, free of I/O."""
