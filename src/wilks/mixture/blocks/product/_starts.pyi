from wilks.mixture.core._family import Family, Starts

class ProductStarts(Starts):
    def __init__(self, family: Family, starts: list[Starts]) -> None: ...
