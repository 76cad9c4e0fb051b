"""Alembic's entry point. `bm25db.store.migrate` passes a connection that is already in a write transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="bm25db_version")
context.run_migrations()
