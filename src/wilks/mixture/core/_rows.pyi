from wilks._arrays import Floats

MISSING: float

class Rows:
    @staticmethod
    def view(
        columns: Floats, frequency: Floats | None, first: int, n: int, total: float
    ) -> Rows: ...
    def distinct(self, most: int) -> tuple[Floats, Floats] | None: ...
