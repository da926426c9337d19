"""The model versions that a worker process has loaded. It fetches one when a job first calls for it."""

from rimscreen.core.programme import Programme
from rimscreen.proving import bundles
from rimscreen.records.models import fitted_called
from rimscreen_models.analyser import Analyser
from rimscreen_models.bundle import Fitted

MOST_FETCHED = 3  # sets of networks, beside the installed model's


class Shelf:
    def __init__(self, programme: Programme, installed: Analyser) -> None:
        self.programme, self.installed = programme, installed
        self._versions = {installed.bundle.version: installed}
        self._fetched: list[Analyser] = []

    def analyser(self, model: str | None) -> Analyser:
        if model is None:
            return self.installed
        if model not in self._versions:
            with self.programme.database.read() as db:
                fitted = fitted_called(db, model)
            assert fitted, "Only a version that is kept can be chosen."
            analyser = self._with_files_of(fitted).refitted(fitted)
            self._versions[model] = analyser
        return self._versions[model]

    def _with_files_of(self, fitted: Fitted) -> Analyser:
        for one in (self.installed, *self._fetched):
            if one.bundle.fitted.digests == fitted.digests:
                return one
        with bundles.fetched(self.programme.objects, fitted) as bundle:
            self._fetched.append(Analyser(bundle, self.programme.settings.device))
        if len(self._fetched) > MOST_FETCHED:
            del self._fetched[0]
            self._versions.clear()
        return self._fetched[-1]
