"""What one installation runs on. Each process makes one `Programme`, after any fork."""

from functools import cached_property

from rimscreen.core import schema, zone
from rimscreen.core.broker import Broker
from rimscreen.core.database import Database
from rimscreen.core.objects import Objects, open_objects
from rimscreen.core.problems import Problem
from rimscreen.core.settings import Settings, load_settings
from rimscreen_models.bundle import Bundle


class Programme:
    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or load_settings()
        self.database = Database(self.settings, lambda kind: self.broker.wake_workers(kind))

    @cached_property
    def objects(self) -> Objects:
        return open_objects(self.settings)

    @cached_property
    def broker(self) -> Broker:
        return Broker(self.settings)

    @cached_property
    def bundle(self) -> Bundle:
        try:
            return Bundle.load(self.settings.model)
        except ValueError as error:
            raise Problem(f"RIMSCREEN_MODEL: {error}") from error

    def follow_zone(self) -> None:
        with self.database.read() as db:
            zone.follow(db)

    def prepare(self) -> None:
        """Raises a `Problem` that names the first part that is not fit to use."""
        schema.require_current(self.database)
        self.follow_zone()
        self.objects.prepare()
        self.broker.prepare()
        _ = self.bundle
