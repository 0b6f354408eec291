select=None
