"""Items in namespaces, as LangGraph's store has them."""

from mnemolog.projections.items.items import ITEMS

PROJECTIONS = (ITEMS,)
