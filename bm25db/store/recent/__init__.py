"""The documents of the latest small commits, each in one row until many are folded into a segment."""
