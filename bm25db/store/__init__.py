"""All SQL: the tables, the connections, and what reads and writes them."""
