"""Speed beside other packages, one core against one core, in one run."""
