"""One module for each kind of source, imported only when chosen."""
