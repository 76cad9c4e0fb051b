"""Reading a request in a subset of Elasticsearch's query language."""
