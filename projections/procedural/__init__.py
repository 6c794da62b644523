"""The procedural tier: what works."""

from mnemolog.projections.procedural.procedures import PROCEDURES

PROJECTIONS = (PROCEDURES,)
