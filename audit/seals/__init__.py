"""The Merkle tree over all events, its signed checkpoints, and the witness that keeps them."""
