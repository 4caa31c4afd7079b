"""Results, captures and checkpoints. Rank 0 writes them, one rank's rows at a time."""
