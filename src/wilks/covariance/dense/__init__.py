"""The likelihood from each pattern's dense covariance, its optimiser and its replicates."""
