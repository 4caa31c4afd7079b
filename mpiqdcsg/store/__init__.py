"""Results, captures and checkpoints. Rank 0 writes them, one rank's block at a time."""
