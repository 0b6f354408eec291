Selection=None
