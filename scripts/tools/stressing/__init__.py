"""The parts of scripts/tools/stress.py."""
