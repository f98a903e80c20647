"""Text that is safe in a CSV file which someone will open in a spreadsheet."""


def as_text(text: str) -> str:
    """The text, with an apostrophe in front if a spreadsheet would run it as a formula."""
    risky = text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if risky else text
