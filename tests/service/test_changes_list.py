import re

from tests.service.clinic import embedded
from tests.service.photographs import dicom, fundus

DAY = "2024-03-01"


def words_of_changes(admin):
    """Each row's first cell, once every link in the list has been followed."""
    rows = admin.page("/failsafe/changes").split("<tbody>")[1].split("</tbody>")[0]
    for link in re.findall(r'href="([^"]+)"', rows):
        assert admin.browser.get(link, follow_redirects=True).status_code == 200, link
    cells = re.findall(r'<td class="name">(.*?)</td>', rows, re.DOTALL)
    return [" ".join(re.sub("<.*?>", "", cell).split()) for cell in cells]


@embedded
def test_each_change_names_its_file_and_patients_and_links_only_to_what_is_there(clinic, admin):
    admin.upload({"a.jpg": fundus()}, patient_id="A", visit_date=DAY)
    admin.upload({"b.dcm": dicom(number=2, PatientID="B", PatientName="Quill")})
    clinic.analyse()
    admin.post("photographs/1/move", patient_id="B", visit_date="2023-01-02")
    admin.post("photographs/1/move", patient_id="C", visit_date=DAY)

    assert words_of_changes(admin) == [
        "Moved a.jpg from patient B (Quill), 2 Jan 2023 to patient C, 1 Mar 2024",
        "Moved a.jpg from patient A, 1 Mar 2024 to patient B (Quill), 2 Jan 2023",
    ]

    admin.post("patients/3/merge", into_patient_id="B")
    assert words_of_changes(admin)[0] == "Merged patient C into patient B (Quill)"
    admin.post("patients/2/erase", patient_id="B")
    assert not re.search(r"Quill|a\.jpg|patient [BC]", " ".join(words_of_changes(admin)))
