"""Telling the index what a migration is about to do to a table, in the migration's own transaction."""

from collections.abc import Callable
from typing import Any

from django.db.backends.sqlite3.schema import DatabaseSchemaEditor

from bm25db.follow.altering import alter_column, alter_table
from bm25db.store import open_store, stored_follows


class FollowingSchemaEditor(DatabaseSchemaEditor):
    def alter_field(self, model: Any, old_field: Any, new_field: Any, strict: bool = False) -> None:
        if old_field.many_to_many and new_field.many_to_many:
            table = old_field.m2m_db_table()
            self._tell(alter_column, table, old_field.m2m_column_name(), new_field.m2m_column_name())
            self._tell(alter_column, table, old_field.m2m_reverse_name(), new_field.m2m_reverse_name())
            self._tell(alter_table, table, new_field.m2m_db_table())
        else:
            self._tell(alter_column, model._meta.db_table, old_field.column, new_field.column)
        super().alter_field(model, old_field, new_field, strict)

    def remove_field(self, model: Any, field: Any) -> None:
        self._tell(alter_column, model._meta.db_table, field.column, None)
        super().remove_field(model, field)

    def alter_db_table(self, model: Any, old_db_table: str, new_db_table: str) -> None:
        self._tell(alter_table, old_db_table, new_db_table)
        super().alter_db_table(model, old_db_table, new_db_table)

    def delete_model(self, model: Any, handle_autom2m: bool = True) -> None:
        if handle_autom2m:  # Without it, Django is remaking the table.
            self._tell(alter_table, model._meta.db_table, None)
        super().delete_model(model, handle_autom2m)

    def _tell(self, alter: Callable[..., None], *names: str | None) -> None:
        """The last two names are the old and the new one."""
        if names[-2] == names[-1] or self.collect_sql or not stored_follows(self.connection.connection):
            return
        store = open_store(self.connection.connection, None, readonly=False, timeout=30)
        try:
            with store.write() as writer:
                alter(writer, *names)
        finally:
            store.close(tidy=False)


def watch_migrations(connection: Any, **_: Any) -> None:
    editor = connection.SchemaEditorClass
    if connection.vendor == "sqlite" and not issubclass(editor, FollowingSchemaEditor):
        connection.SchemaEditorClass = type(editor.__name__, (FollowingSchemaEditor, editor), {})
