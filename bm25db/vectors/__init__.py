"""Search by meaning: embedders, cosine and fusion."""
