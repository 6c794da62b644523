"""Markdown pages that agents write."""

from mnemolog.projections.projection import Projection

PROJECTIONS: tuple[Projection, ...] = ()
