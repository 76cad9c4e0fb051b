"""What an add, a delete, an update and a sync do to an index."""
