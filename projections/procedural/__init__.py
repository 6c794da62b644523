"""The procedural tier: what works."""

from mnemolog.projections.procedural.procedures import PROCEDURES
from mnemolog.projections.procedural.rules import RULES

PROJECTIONS = (PROCEDURES, RULES)
