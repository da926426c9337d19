"""Every table, for whatever must know them all: backups, and the check that migrations match."""

import rimscreen.accounts.submissions
import rimscreen.accounts.tables
import rimscreen.audit.tables
import rimscreen.operations.tables
import rimscreen.records.tables
import rimscreen.records.tables.deliveries
import rimscreen.reports.tables
import rimscreen.trail.tables  # noqa: F401  (each import adds its tables to the metadata)
from rimscreen.core.database import Table

metadata = Table.metadata
