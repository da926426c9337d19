"""Names on paper, in every script."""

import re
from concurrent.futures import ThreadPoolExecutor

import pypdfium2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rimscreen.reports.document import Report, ReportFinding
from rimscreen.reports.printing import HERE, typed
from rimscreen.reports.report_pdf import report_pdf
from tests.service.reporting import fonts_in, left_to_right, words_in

NAMES = {
    "Adlam": "𞤀𞤥𞤢𞤣𞤵",
    "Arabic": "محمد عبد الله، علی‌رضا ٹھاکر",
    "Armenian": "Արամ Պետրոսյան",
    "Bengali": "শ্রীময়ী চক্রবর্তী",
    "CanadianAboriginal": "ᐃᓄᒃ",
    "Devanagari": "श्रीकृष्ण द्विवेदी",
    "Ethiopic": "አበበ ተስፋዬ",
    "Georgian": "ნინო ბერიძე",
    "Gujarati": "પ્રિયા ત્રિવેદી",
    "Gurmukhi": "ਹਰਪ੍ਰੀਤ ਸਿੰਘ",
    "Hebrew": "שָׂרָה כהן",
    "Kannada": "ಲಕ್ಷ್ಮಿ ಗೌಡ",
    "Khmer": "សុខ ស្រីមុំ",
    "Lao": "ສົມພອນ ວົງສາ",
    "Malayalam": "കൃഷ്ണൻ നായർ",
    "MeeteiMayek": "ꯇꯣꯝꯕ",
    "Myanmar": "ကျော်မြင့် ခိုင်",
    "NKo": "ߡߏߙߌ",
    "OlChiki": "ᱢᱩᱨᱢᱩ",
    "Oriya": "ପ୍ରିୟା ମିଶ୍ର",
    "Sinhala": "ප්‍රියන්ත සිල්වා",
    "Tamil": "கோவிந்தன் முருகன்",
    "Telugu": "శ్రీనివాస్ రెడ్డి",
    "Thaana": "އަޙްމަދު",
    "Thai": "สมศักดิ์ น้ำผึ้ง",
    "Tibetan": "བསྟན་འཛིན",
    "Tifinagh": "ⵎⴰⵙⵉⵏ",
}


def printed(words):
    """In a report that has nothing else."""
    finding = ReportFinding(tone="neutral", text=words)
    return report_pdf(Report(kind="model", title="Title", scope=[], findings=[finding], issue="Issued"))


def boxes_of(words):
    """Where each character lies: its left, bottom, right and top."""
    page = pypdfium2.PdfDocument(printed(words))[0].get_textpage()
    return {page.get_text_range(n, 1): page.get_charbox(n) for n in range(page.count_chars())}


@pytest.mark.parametrize("script", NAMES)
def test_each_script_is_printed_in_a_font_of_its_own(script):
    (font,) = fonts_in(printed(typed(NAMES[script]))) - {"NotoSans-Regular", "NotoSans-Bold"}
    assert re.fullmatch(f"Noto(Sans|Serif){script}-Regular", font)


def test_arabic_letters_join():
    joined, apart = boxes_of("سع"), boxes_of("س\N{ZERO WIDTH NON-JOINER}ع")
    assert joined["ع"][2] == pytest.approx(joined["س"][0], abs=0.5)
    assert joined["س"][2] - joined["س"][0] < 0.85 * (apart["س"][2] - apart["س"][0])


@pytest.mark.parametrize(
    ("parts", "seen"),
    [
        (["אב", "4", "ג"], "בא4ג"),
        (["אב 3", "4"], "3בא4"),
        (["א Z ב", "4"], "בZא4"),
        (["Z א", "4"], "Zא4"),
        (["\N{POP DIRECTIONAL ISOLATE}\N{RIGHT-TO-LEFT OVERRIDE}Z", "3", "4"], "Z34"),
    ],
)
def test_a_name_reads_in_its_own_direction_and_moves_nothing_beside_it(parts, seen):
    pdf = pypdfium2.PdfDocument(printed(", ".join(map(typed, parts))))
    assert left_to_right(pdf, seen) == seen


@pytest.mark.parametrize(
    "words",
    ['#read("paper.typ") #panic()', "*a* _b_ $c$ `d` <e> @f // g", '= it\'s "so" -- ... \\ ] ~', "𠀀"],
)
def test_text_is_never_markup(words):
    assert words.replace("𠀀", "[U+20000]") in words_in(pypdfium2.PdfDocument(printed(words)))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.text() | st.text("".join(NAMES.values())))
def test_any_text_prints(words):
    assert "Z" in words_in(pypdfium2.PdfDocument(printed(f"{typed(words)} Z")))


def test_documents_printed_at_once_keep_to_their_own_words():
    names = [f"Name {number}." for number in range(8)]
    with ThreadPoolExecutor(4) as pool:
        files = list(pool.map(printed, names))
    assert [re.findall(r"Name \d\.", words_in(pypdfium2.PdfDocument(one))) for one in files] == [
        [name] for name in names
    ]


def test_a_long_id_breaks_anywhere_and_a_long_name_only_at_its_hyphen():
    name = "Featherstonehaugh-Cholmondeley"
    words = words_in(pypdfium2.PdfDocument(printed(f"{'Z' * 300} {f'{name} ' * 20}")))
    assert words.count("Z") == 300 and [words.count(half) for half in name.split("-")] == [20, 20]


def test_no_layout_imports_a_package_which_typst_would_download():
    layouts = [one.read_text() for one in (HERE / "layouts").iterdir()]
    assert layouts and not any('"@' in one for one in layouts)
