"""The asv suite, which tracks wilks against its own history."""
