from wilks._arrays import Floats

class Nodes:
    def __init__(self, n_slots: int, ends: Floats) -> None: ...
