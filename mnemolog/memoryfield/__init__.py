"""Memoryfields: folders and zips of Markdown pages, which other tools read and write too."""

from mnemolog.memoryfield.exporting import export_memoryfield
from mnemolog.memoryfield.files import is_memoryfield
from mnemolog.memoryfield.importing import Imported, import_memoryfield

__all__ = ["Imported", "export_memoryfield", "import_memoryfield", "is_memoryfield"]
