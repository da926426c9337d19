"""What an archive lacks of a publication, given what it may hold already."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from pydicom import Dataset, uid
from sqlalchemy.orm import Session

from rimscreen.core import jobs
from rimscreen.core.programme import Programme
from rimscreen.deliveries import dicom_objects, papers, words
from rimscreen.deliveries.archives import CLASSES, ArchiveLink
from rimscreen.deliveries.dicom_objects import IMAGES, Instance
from rimscreen.deliveries.dicom_sources import Filing, Shot, has_namesake, shots_of, uid_for
from rimscreen.deliveries.faults import NotTaken
from rimscreen.records.published import Published
from rimscreen.records.results import result_of
from rimscreen.records.tables.deliveries import Publication, ResultDestination
from rimscreen.records.tables.studies import EYES, Study
from rimscreen_models.results import Eye

PDF, SR, KEY_OBJECTS = (
    uid.EncapsulatedPDFStorage,
    uid.ComprehensiveSRStorage,
    uid.KeyObjectSelectionDocumentStorage,
)
PHOTOGRAPH, OUTLINES = IMAGES

log = logging.getLogger(__name__)


class ArchiveParcel:
    def __init__(
        self,
        link: ArchiveLink,
        destination: ResultDestination,
        publication: Publication,
        objects: dict[str, Any],
    ) -> None:
        self.link, self.destination, self.publication = link, destination, publication
        self.content = Published.model_validate(publication.content)
        self.at = self.content.issued_at or publication.changed_at
        self.held = [Instance.model_validate(one) for one in objects.get("instances", [])]
        self.edition = objects.get("edition", 0)  # the last that arrived whole
        self.faults: list[NotTaken] = []
        self.current: list[Instance] = []
        self.unsent: list[tuple[Instance, Dataset]] = []

    @property
    def objects(self) -> dict[str, Any]:
        return {"edition": self.edition, "instances": [one.model_dump() for one in self.held]}

    @property
    def empty(self) -> bool:
        return not self.unsent

    def pack(self, programme: Programme, db: Session, study: Study) -> None:
        if self.edition == self.content.edition:  # only the referral has changed
            return
        if self.content.report:
            self._pack_result(programme, db, study)
        elif reports := self._earlier(PDF):
            pdf = partial(papers.withdrawal_pdf, self.publication, self.content)
            self._add_report("withdrawal", reports[-1].filing, [], pdf, f"{words.TITLE} withdrawn")
        self._reject_the_rest()

    def address(self) -> None:
        """Each object names its patient."""

    def send(self) -> None:
        """An object that fails holds up none of the others."""
        for instance, dataset in self.unsent:
            try:
                self.link.store(dataset)
                instance.stored = True
            except NotTaken as refusal:
                self.faults.append(refusal)
        if self.faults:
            raise self.faults[0]
        self.edition = self.content.edition

    def _pack_result(self, programme: Programme, db: Session, study: Study) -> None:
        result = result_of(db, study)
        filing, shots = shots_of(programme, db, self.publication, self.content, result)
        # The camera's study is the archive's to file, and a correction follows whatever it has already.
        is_new_there = not (self.held or any(shot.tags for shot in shots))
        if is_new_there and has_namesake(db, self.destination, self.publication):
            raise NotTaken(
                "Another patient at its sites has this id, so it could reach the wrong one. "
                "Give each their own id or issuer, or if they are one person, the same birth date."
            )
        ids = [one.photograph.id for one in result.photographs]
        title = words.TITLE + ", amended" * bool(self._earlier(PDF))
        self._add_report("report", filing, ids, partial(papers.report_pdf, programme, db, study), title)
        images: dict[Eye, tuple[Shot, Dataset]] = {}
        for shot in shots:
            image = self._add_photograph(shot)
            for eye in EYES:
                if image and shot.measured is result.of_eye(eye):
                    images[eye] = shot, image
                    self._add_outlines(shot, image)
        lost = set(ids) - {
            shot.measured.photograph.id for shot in shots
        }  # the archive may have the only copy
        self.current += [
            one for one in self.held if one.sop_class in IMAGES and lost & set(one.photograph_ids)
        ]
        if ids:
            parts: dict[str, Any] = {"content": self.content, "images": images, "replaces": self._earlier(SR)}
            self._add(
                self._key("measurements"), SR, filing, ids, partial(dicom_objects.measurements, **parts)
            )

    def _add_report(
        self, what: str, filing: Filing, ids: list[int], pdf: Callable[[], bytes], title: str
    ) -> None:
        earlier = self._earlier(PDF)
        self._add(
            self._key(what),
            PDF,
            filing,
            ids,
            lambda one, at: dicom_objects.report(one, at, pdf(), title, earlier),
        )

    def _add_photograph(self, shot: Shot) -> Dataset | None:
        """The image to cite, if the archive can have one."""
        if shot.tags:
            return dicom_objects.source(shot, None)
        number = shot.measured.photograph.id
        key = f"photograph/{number}/{shot.measured.eye}/{shot.filing['StudyInstanceUID']}"
        make = partial(dicom_objects.photograph, shot=shot, as_jpeg=self.link.takes_jpeg)
        copy = self._add(key, PHOTOGRAPH, shot.filing, [number], make)
        return dicom_objects.source(shot, copy) if copy else None

    def _add_outlines(self, shot: Shot, image: Dataset) -> None:
        one = shot.measured
        if one.analysis and one.assessment:
            drawn = one.correction.id if one.correction and one.outlines else ""
            key = f"outlines/{image.SOPInstanceUID}/{one.eye}/{one.analysis.id}/{drawn}"
            make = partial(dicom_objects.outlines, shot=shot, image=image)
            self._add(key, OUTLINES, shot.filing, [one.photograph.id], make)

    def _reject_the_rest(self) -> None:
        """An old report is only replaced, unless it is withdrawn or may show someone else's eye."""
        stay = {number for one in self.current for number in one.photograph_ids}
        key = self._key("rejection")
        studies: dict[str, list[Instance]] = {}
        for one in self.held:
            is_notice = one.key.startswith(("withdrawal", "rejection"))
            wrong = one.sop_class in IMAGES or not self.content.report or not stay >= set(one.photograph_ids)
            noted = any(note.key == one.rejected_by and note.stored for note in self.held)
            if wrong and not (is_notice or noted or one in self.current):
                studies.setdefault(one.filing["StudyInstanceUID"], []).append(one)
        for study, rejected in studies.items():
            make = partial(dicom_objects.rejection, rejected=rejected)
            if self._add(f"{key}/{study}", KEY_OBJECTS, rejected[0].filing, [], make):
                for one in rejected:
                    one.rejected_by = f"{key}/{study}"

    def _key(self, what: str) -> str:
        return f"{what}/{self.content.edition}"

    def _earlier(self, sop_class: str) -> list[Instance]:
        this_edition = f"/{self.content.edition}"
        return [one for one in self.held if one.sop_class == sop_class and not one.key.endswith(this_edition)]

    def _add(
        self, key: str, sop_class: str, filing: Filing, ids: list[int], make: Callable[..., Dataset]
    ) -> Instance | None:
        """None if the archive declines its class, or it cannot be made."""
        if not self.link.takes(sop_class):
            return None
        instance = next((one for one in self.held if one.key == key and not one.rejected_by), None)
        if instance is None:
            named = partial(uid_for, self.publication, self.destination.id, self.at.isoformat(), key)
            instance = Instance(
                key=key, sop_class=sop_class, uid=named(), series_uid=named("series"), filing=filing
            )
            instance.photograph_ids = ids
            self.held.append(instance)
        self.current.append(instance)
        if not instance.stored:
            try:
                dataset = make(instance, self.at)
            except jobs.OUTAGES:
                raise
            except Exception:  # as on a camera's odd file. The report must still go
                log.exception("Cannot make a DICOM object of publication %d", self.publication.id)
                self.faults.append(
                    NotTaken(f"Rimscreen could not make the {CLASSES[sop_class]}. See its log.")
                )
                return None
            instance.size = (dataset.Columns, dataset.Rows) if sop_class == PHOTOGRAPH else None
            self.unsent.append((instance, dataset))
        return instance
