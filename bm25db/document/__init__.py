"""What a document is: its id and values, its stored record, its outline and its passages."""
