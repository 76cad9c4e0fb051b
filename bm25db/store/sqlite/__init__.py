"""Connections, transactions, the writer lock, statements and the schema."""
