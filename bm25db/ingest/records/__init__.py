"""A file of records as a source: JSON, CSV or a workbook."""
