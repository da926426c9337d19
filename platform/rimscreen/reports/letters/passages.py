"""The passages that letters are made of, in the English that an installation starts with."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from rimscreen.records.tables.letters import LetterKind

BLANK = re.compile(r"\{([^{}\n]*)\}")
BLANKS = {
    "name": "The patient's name",
    "patient_id": "Their id",
    "birth_date": "Their birth date",
    "visit_date": "The day of the visit",
    "due": "The month in which they are due again",
    "site": "Where they were screened",
    "programme": "The name on the letterhead",
    "doctor": "Their family doctor",
    "right_eye": "The right eye's grade and pressure",
    "left_eye": "The left eye's",
}
KINDS: dict[LetterKind, str] = {
    "no_refer": "No referral",
    "early_review": "No referral, early review",
    "ungradable": "Ungradable",
    "refer_glaucoma": "Referred: glaucoma suspect",
    "refer_pressure": "Referred: raised pressure",
    "refer_other_disease": "Referred: other disease",
    "refer_ungradable": "Referred: no gradable photographs",
    "withdrawn": "Correction: result withdrawn",
}
PATIENT, DOCTOR, BOTH = "To the patient", "To their doctor", "In both"


@dataclass(frozen=True)
class Passage:
    group: str
    title: str
    english: str


_THANKS = "Thank you for coming for glaucoma screening on {visit_date}."
_WARNING = (
    "Screening cannot find every eye problem, so keep having your usual eye tests. If your sight changes "
    "suddenly, or an eye becomes red and painful, get medical help the same day."
)
_APPOINTMENT = (
    "The eye clinic will contact you with an appointment. Please go, even if your eyes feel fine.\n\n"
    "If your sight changes suddenly, or an eye becomes red and painful, get medical help the same day."
)
_TO_PATIENT: dict[LetterKind, str] = {
    "no_refer": f"We found no sign of glaucoma\n\n{_THANKS} The photographs of your eyes showed no sign of "
    "glaucoma.\n\nYou do not need to do anything now. We will invite you again around {due}.\n\n" + _WARNING,
    "early_review": f"We would like to check your eyes again\n\n{_THANKS} You do not need to go to an eye "
    "clinic now.\n\nTo be safe, we would like to take new photographs and see whether anything has changed. "
    "We will invite you again around {due}.\n\n" + _WARNING,
    "ungradable": f"We need new photographs of your eyes\n\n{_THANKS} We did not get a clear photograph of "
    "each eye, so we cannot give you a result. This is common, and does not mean that anything is wrong.\n\n"
    "We will contact you to arrange new photographs, unless you have already had them taken.\n\n" + _WARNING,
    "refer_glaucoma": f"We are referring you to an eye clinic\n\n{_THANKS} The photographs showed changes at "
    "the back of the eye that can be a sign of glaucoma. This does not mean that you have it. Only more "
    "tests can tell.\n\nGlaucoma damages sight slowly, and most people notice nothing at first. If it is "
    "found early, treatment can usually protect your sight.\n\n" + _APPOINTMENT,
    "refer_pressure": f"We are referring you to an eye clinic\n\n{_THANKS} The pressure inside one or both "
    "of your eyes was higher than usual. This does not mean that you have glaucoma, but it makes glaucoma "
    "more likely, so it needs checking.\n\n" + _APPOINTMENT,
    "refer_other_disease": f"We are referring you to an eye clinic\n\n{_THANKS} While we looked for "
    "glaucoma, we saw something else in the photographs that an eye specialist should check.\n\n"
    + _APPOINTMENT,
    "refer_ungradable": f"We are referring you to an eye clinic\n\n{_THANKS} We could not get a clear "
    "photograph of each eye. There are many reasons for that, such as a cataract or small pupils. An eye "
    "clinic can check your eyes in other ways.\n\n" + _APPOINTMENT,
    "withdrawn": "A correction to your screening result\n\nWe gave you a result for a visit on {visit_date}. "
    "We have since found a mistake in our records: that result may be wrong, or may not have been about "
    "your eyes. Please do not rely on it. We are sorry.\n\nIf you were screened and have had no other result "
    "from us, or if you have an appointment at an eye clinic because of that result, please contact us.",
}
_SCREENED = "Your patient was screened for glaucoma on {visit_date}."
_REFERRED = "We are referring them to the eye clinic. Please encourage them to attend."
_TO_DOCTOR: dict[LetterKind, str] = {
    "no_refer": f"Glaucoma screening: no referral\n\n{_SCREENED} Their optic disc photographs showed no sign "
    "of glaucoma. We will invite them again around {due}.",
    "early_review": f"Glaucoma screening: early review\n\n{_SCREENED} They need no referral now, but a "
    "grader has asked for an early review. We will invite them again around {due}.",
    "ungradable": f"Glaucoma screening: no result yet\n\n{_SCREENED} We did not get a gradable photograph of "
    "each eye, and are asking them to come again.",
    "refer_glaucoma": f"Glaucoma screening: referred as a glaucoma suspect\n\n{_SCREENED} Their optic disc "
    f"photographs suggest glaucoma. This is a screening result, and not a diagnosis.\n\n{_REFERRED}",
    "refer_pressure": f"Glaucoma screening: referred for raised pressure\n\n{_SCREENED} Their intraocular "
    f"pressure reached our limit for referral.\n\n{_REFERRED}",
    "refer_other_disease": f"Glaucoma screening: referred for another finding\n\n{_SCREENED} Their "
    f"photographs showed something other than glaucoma that needs a specialist.\n\n{_REFERRED}",
    "refer_ungradable": f"Glaucoma screening: referred, no gradable photographs\n\n{_SCREENED} We could not "
    f"get a gradable photograph of each eye, so they need to be examined in another way.\n\n{_REFERRED}",
    "withdrawn": "Glaucoma screening: result withdrawn\n\nWe gave a result for your patient's visit on "
    "{visit_date}. Because of a mistake in our records, it may be wrong or someone else's. Please mark "
    "it as withdrawn in their record. We have written to them too.",
}
PASSAGES: dict[str, Passage] = {
    "reference": Passage(PATIENT, "Reference", "Your number: {patient_id}"),
    "greeting": Passage(PATIENT, "Greeting", "Dear {name},"),
    "greeting_unnamed": Passage(PATIENT, "Greeting, with no name on record", "Dear patient,"),
    **{kind: Passage(PATIENT, KINDS[kind], text) for kind, text in _TO_PATIENT.items()},
    "not_urgent": Passage(
        PATIENT,
        "After a referral that is not urgent",
        "If you have heard nothing from the eye clinic in four weeks, please tell us.",
    ),
    "doctor_reference": Passage(DOCTOR, "Reference", "Patient: {name}\nBorn: {birth_date}\nId: {patient_id}"),
    "doctor_greeting": Passage(DOCTOR, "Greeting", "Dear doctor,"),
    **{f"doctor_{kind}": Passage(DOCTOR, KINDS[kind], text) for kind, text in _TO_DOCTOR.items()},
    "doctor_eyes": Passage(DOCTOR, "Findings", "Right eye: {right_eye}\nLeft eye: {left_eye}"),
    "eye_refer": Passage(DOCTOR, "An eye that is referred", "signs of glaucoma"),
    "eye_no_refer": Passage(DOCTOR, "An eye that is passed", "no sign of glaucoma"),
    "eye_ungradable": Passage(DOCTOR, "An ungradable eye", "no gradable photograph"),
    "eye_absent": Passage(DOCTOR, "An absent eye", "absent"),
    "eye_ungraded": Passage(DOCTOR, "An eye that no grader saw", "not read by a grader"),
    "replaces": Passage(
        BOTH, "If the result has changed", "This letter replaces any earlier one from us about this visit."
    ),
    "referral_withdrawn": Passage(
        BOTH, "If it is no longer a referral", "We have withdrawn the referral that we made after this visit."
    ),
    "urgent": Passage(
        BOTH,
        "If the referral is urgent",
        "This referral is urgent. If the eye clinic has not been in touch in two days, please contact us.",
    ),
    "referral_stands": Passage(
        BOTH,
        "If an earlier referral is under way",
        "The referral to the eye clinic from another visit still stands, and its appointment is needed.",
    ),
    "closing": Passage(BOTH, "Closing", "Yours sincerely,\n{programme}"),
}


def filled(text: str, values: Mapping[str, str]) -> str:
    """In one pass, so that a name with braces in it is only a name."""
    return BLANK.sub(lambda blank: values.get(blank[1], blank[0]), text)
