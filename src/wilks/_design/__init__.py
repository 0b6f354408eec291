"""Design matrices: formulas, factor levels, aliased columns, nesting and contrasts."""

from wilks._design.contrasts import Contrast, read_contrast
from wilks._design.matrix import Design, read_design
from wilks._design.spaces import contains, dropped_contrast

__all__ = ["Contrast", "Design", "contains", "dropped_contrast", "read_contrast", "read_design"]
