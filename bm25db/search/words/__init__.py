"""Which indexed words a typed one stands for."""
