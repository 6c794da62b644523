"""When things go, and the proof that they went."""
