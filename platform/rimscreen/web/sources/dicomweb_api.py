"""STOW-RS, as DICOM PS3.18 section 10.5 has it."""

import sys
from email.message import Message
from xml.etree.ElementTree import Element, SubElement, tostring

from apiflask import APIBlueprint
from flask import Response, request
from pydicom import DataElement, Dataset, config

from rimscreen.accounts.permissions import may_upload
from rimscreen.core.problems import Problem
from rimscreen.intake import sources
from rimscreen.intake.instances import SUCCESS
from rimscreen.intake.source_files import Inlet
from rimscreen.intake.stow import Stowed, stow
from rimscreen.web import current
from rimscreen.web.access import requires

JSON, XML = "application/dicom+json", "application/dicom+xml"
NATIVE_MODEL = "http://dicom.nema.org/PS3.19/models/NativeDICOM"

blueprint = APIBlueprint("dicomweb", __name__, url_prefix="/dicomweb", enable_openapi=False)


class UnsupportedType(Problem):
    status, code = 415, "unsupported_type"


@blueprint.url_value_preprocessor
def _lift_the_size_limit(*_: object) -> None:
    request.max_content_length = sys.maxsize


@blueprint.post("/studies")
@blueprint.post("/studies/<study_uid>")
@requires(may_upload)
def store(study_uid: str | None = None) -> Response:
    programme, user, boundary = current.programme(), current.user(), _boundary()
    site, address = request.args.get("site"), request.remote_addr
    source = sources.with_token(programme.database, user, "dicomweb", user.name, site, address)
    # The server has the whole body by now, and this is its own file.
    stowed = stow(Inlet(programme, user, source.id), request.input_stream, boundary, study_uid)
    stored = [one for one in stowed if one.status == SUCCESS]
    status = 200 if len(stored) == len(stowed) else 202 if stored else 409
    if request.accept_mimetypes.best_match([JSON, XML]) == XML:
        root = _as_xml(_answer(stowed), Element("NativeDicomModel", xmlns=NATIVE_MODEL))
        return Response(tostring(root, "utf-8", xml_declaration=True), status, content_type=XML)
    return Response(_answer(stowed).to_json(), status, content_type=JSON)


def _boundary() -> bytes:
    header = Message()
    header["Content-Type"] = request.headers.get("Content-Type", "")
    kind, boundary = header.get_param("type", "application/dicom"), header.get_boundary()
    if request.mimetype != "multipart/related" or str(kind).lower() != "application/dicom" or not boundary:
        raise UnsupportedType('Send multipart/related; type="application/dicom", with a boundary.')
    return boundary.encode("latin-1", "replace")


def _answer(stowed: list[Stowed]) -> Dataset:
    answer = Dataset()
    answer.RetrieveURL = ""  # nothing can be retrieved
    if stored := [_item(one) for one in stowed if one.status == SUCCESS]:
        answer.ReferencedSOPSequence = stored
    if failed := [_item(one) for one in stowed if one.status != SUCCESS]:
        answer.FailedSOPSequence = failed
    return answer


def _item(stowed: Stowed) -> Dataset:
    item = Dataset()
    uids = {
        "ReferencedSOPClassUID": stowed.sop_class_uid,
        "ReferencedSOPInstanceUID": stowed.sop_instance_uid,
    }
    for keyword, value in uids.items():
        item.add(DataElement(keyword, "UI", value, validation_mode=config.IGNORE))
    if stowed.status == SUCCESS:
        item.RetrieveURL = ""
    else:
        item.FailureReason = stowed.status
    return item


def _as_xml(dataset: Dataset, into: Element) -> Element:
    for element in dataset:
        names = {"tag": f"{element.tag:08X}", "vr": element.VR, "keyword": element.keyword}
        attribute = SubElement(into, "DicomAttribute", names)
        if element.VR == "SQ":
            for number, item in enumerate(element.value, 1):
                _as_xml(item, SubElement(attribute, "Item", number=str(number)))
        elif not element.is_empty:
            SubElement(attribute, "Value", number="1").text = str(element.value)
    return into
