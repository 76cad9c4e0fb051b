"""Running a plan on a reader: retrieve, rank, collect."""
