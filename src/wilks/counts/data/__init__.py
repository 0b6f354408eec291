"""Reading, checking and normalising the counts and their sample sheet."""
