"""Files to typed tables, and tables to files."""

from lagmark.io.reading import as_frame, read
from lagmark.io.writing import atomic_path, write_table

__all__ = ["as_frame", "atomic_path", "read", "write_table"]
