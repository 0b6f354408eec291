"""Computing replicates: on threads or executors, with checkpoints."""
