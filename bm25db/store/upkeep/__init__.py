"""Checking, rebuilding, optimizing, backing up and restoring."""
