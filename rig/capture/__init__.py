"""Running takes: the state table, preflight, the take procedure, collection and recovery."""
