"""The kinds of block."""

from collections.abc import Sequence

from wilks.mixture.blocks.base import Block
from wilks.mixture.blocks.gaussian.block import GaussianBlock
from wilks.mixture.blocks.product.block import Part, ProductBlock
from wilks.mixture.blocks.student.block import StudentBlock
from wilks.mixture.blocks.univariate.block import UnivariateBlock
from wilks.mixture.components import Component, Independent

# The first to claim a call has it.
KINDS: tuple[type[Block], ...] = (GaussianBlock, StudentBlock, UnivariateBlock)


def block_of_law(components: Sequence[Component]) -> Block:
    """The block that evaluates and simulates components with nothing free."""
    if not any(isinstance(component, Independent) for component in components):
        return next(filter(None, (kind.of_law(components) for kind in KINDS)))
    layouts = {getattr(component, "_places", None) for component in components}
    if len(layouts) > 1:
        raise ValueError("Independent components must all group their columns in the same way.")
    each = zip(*(component._parts for component in components), strict=True)
    parts = map(Part, components[0]._places, map(block_of_law, each))
    return ProductBlock(d=components[0]._columns, parts=tuple(parts))
