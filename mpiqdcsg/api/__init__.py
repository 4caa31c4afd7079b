"""What users call from Python. The package exports these names when they are first used."""
