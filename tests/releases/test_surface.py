from pathlib import Path

from tests.releases.surface import surface

PINNED = set(Path(__file__).with_name("surface.txt").read_text().splitlines())


def test_nothing_released_has_gone():
    assert PINNED - surface() == set()


def test_nothing_is_made_public_by_accident():
    assert surface() - PINNED == set()
