"""Reading and writing tables as people save them."""

from latentzoo.files.reading import read_features, read_labelled, read_table
from latentzoo.files.writing import check_table_path, write_table

__all__ = ["check_table_path", "read_features", "read_labelled", "read_table", "write_table"]
