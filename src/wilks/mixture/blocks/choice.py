"""The block that serves a call."""

from dataclasses import replace

from wilks._arrays import Floats
from wilks.mixture._settings import Options
from wilks.mixture.blocks.base import Block
from wilks.mixture.blocks.product.block import Part, ProductBlock
from wilks.mixture.blocks.registry import KINDS
from wilks.mixture.data._families import group_columns
from wilks.mixture.data._input import Table, is_blank


def choose_block(
    options: Options, table: Table, frequency: Floats | None, covariance: str | None
) -> Block:
    """The block for the caller's table: one kind, or a product of several."""
    d = len(table.columns)
    if options.by_column is None:
        block = _claim(options, d, covariance)
        needs_mask = d > 1 and options.ignores_missing and block and not block.takes_gaps
        if block and not (needs_mask and any(is_blank(c).any() for c in table.columns)):
            return _with_its_covariance(block, covariance)
    parts = []
    for columns, kind in group_columns(options, table, frequency, covariance):
        own = replace(options, kinds=(kind,), by_column=None)
        block = _claim(own, len(columns), covariance)
        has_gaps = options.ignores_missing and any(
            is_blank(table.columns[c]).any() for c in columns
        )
        if block and (block.takes_gaps or not has_gaps or len(columns) == 1):
            parts.append(Part(columns, block))
        else:
            parts += [Part((c,), _claim_one(own, table, c, covariance)) for c in columns]
    whole = parts[0].block if len(parts) == 1 else ProductBlock.of(parts)
    return _with_its_covariance(whole, covariance)


def _claim(options: Options, d: int, covariance: str | None) -> Block | None:
    return next(filter(None, (kind.claim(options, d, covariance) for kind in KINDS)), None)


def _claim_one(options: Options, table: Table, column: int, covariance: str | None) -> Block:
    """A block for one of the columns that a repeated kind was asked to cover."""
    block = _claim(options, 1, covariance) if options.repeated else None
    if block is None or options.kinds[0]._columns > 1:
        raise ValueError(
            f"These components are for one column, and the data have {len(table.columns)}. In a "
            "list, several columns need Bernoulli, Categorical or Poisson components, or normal "
            "ones with no parameter and no `weights` fixed."
        )
    return block


def _with_its_covariance(block: Block, covariance: str | None) -> Block:
    usual = covariance is None or covariance.strip().upper() in ("VVV", "V", "FULL")
    if block.covariance is None and not usual:
        raise ValueError(
            f"covariance={covariance!r} applies only to normal, t and skew-t components with no "
            "location, scale or `weights` fixed. Leave it out."
        )
    return block
