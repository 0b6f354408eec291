"""From a fit and a hypothesis to p-values."""
