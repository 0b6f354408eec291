from wilks._arrays import Floats, Integers

def compress(
    columns: Floats, m: int, bounds: Integers, counts: Integers, with_loadings: bool = False
) -> tuple[Integers, Floats, Floats, Floats]: ...
