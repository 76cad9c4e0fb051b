"""The best piece of a hit's text, with its matches marked."""
