"""What a form and its API call both take."""

from rimscreen.core.entry import Entry
from rimscreen.records.tables.intake import DateOrder


class NewDateOrder(Entry):
    date_order: DateOrder
