"""A query tree and a snapshot -> matches, and what a results page shows about them."""
