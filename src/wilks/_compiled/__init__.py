"""What every family's compiled code shares: vectors, special functions, streams and threads."""
