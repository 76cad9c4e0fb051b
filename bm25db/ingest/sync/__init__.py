"""Keeping an index in step with a source, whatever its kind."""
