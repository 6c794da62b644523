"""The semantic tier: what is true, and when it was."""

from mnemolog.projections.semantic.facts import FACTS

PROJECTIONS = (FACTS,)
