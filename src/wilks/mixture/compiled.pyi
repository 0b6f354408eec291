class GaussianFitter:
    d: int
    k: int
    max_rows: int
    def __init__(self, d: int, k: int, max_rows: int, covariance: str = "VVV") -> None: ...
    @property
    def address(self) -> int: ...
