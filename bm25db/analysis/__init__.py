"""Text -> words -> terms. Part of the file format: a change to these rules must raise `analyzer.RULES`."""
