from wilks._arrays import Integers
from wilks.mixture.blocks.student._steps import Student
from wilks.mixture.core._family import Starts

class StudentStarts(Starts):
    def __init__(self, family: Student, starts: Starts, order: Integers) -> None: ...
