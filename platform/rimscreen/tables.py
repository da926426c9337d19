"""Every table, for whatever must know them all: backups, and the check that migrations match."""

from rimscreen.core.database import Table

metadata = Table.metadata
