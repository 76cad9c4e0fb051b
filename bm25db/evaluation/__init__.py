"""Judged collections, metrics, comparison and tuning. Plain values in, plain values out."""
