"""Learning to rank: features, the log and the ranker."""
