"""Charts and self-contained pages, shared by the console and the reports."""
