from wilks._arrays import Floats, Integers

def compress(
    columns: Floats, m: int, bounds: Integers, counts: Integers
) -> tuple[Integers, Floats, Floats]: ...
