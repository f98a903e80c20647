"""The steps that bring an older history to today's layout."""

import sqlite3

from gearwarden.tools.console import measurement_tables


def _from_1(db: sqlite3.Connection) -> None:
    measurement_tables.upgrade_from_1(db)


# The first takes version 1 to 2, and so on.
UPGRADES = [_from_1]
