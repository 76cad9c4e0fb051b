"""The SQL that watches and reads an application's own tables."""
