"""Items in namespaces, as LangGraph's store has them."""

from mnemolog.projections.projection import Projection

PROJECTIONS: tuple[Projection, ...] = ()
