"""`redact`."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flakemill import FlakemillError, redact
from support.plain_curation import personal as reference

ATOMS = [
    *" .-+():@_x'/=,019é猫",
    "::",
    "255",
    "415",
    "2671",
    "8.8.8.8",
    "1.2",
    "a.b",
    "@c.de",
    ".png",
    "2a00:",
]
ATOMS += [":ff", "+1 ", "+44 ", "(020)", "version ", " to ", "415-555-2671", "020 7946 0958"]
ATOMS += ["Tel. ", "–", "\u200e", "１２", "로", "git", "4111 1111 1111 1111", "GB82WEST12345698765432"]
FOUND = {
    "[EMAIL]": [
        "ann@example.org",
        "o'neil+news@mail.example.co.uk",
        "josé@bücher.example",
        "2025550143@163.example",
        "ａｎｎ＠ｅｘａｍｐｌｅ．ｏｒｇ",
        "ann@studio.photography",
        "почта@пример.рф",
    ],
    "[IP]": ["8.8.8.8", "93.184.216.34", "172.32.0.1", "2606:4700::1111", "2a00:1450:4009:81f:0:0:0:200E"],
    "[PHONE]": [
        *["(202) 555-0143", "202-555-0143", "202.555.0143", "202 555 0143", "1-800-555-0143", "+12025550143"],
        *["+1 (202) 555-0143", "+44 (0)20 7946 0958", "+33 1 99 00 12 34", "020 7946 0958"],
        *[
            "(202)\xa0555\u20110143",
            "202–555–0143",
            "(+44) 20 7946 0958",
            "＋４４\u3000２０\u3000７９４６\u3000０９５８",
        ],
        *[
            "０３ー１２３４ー５６７８",
            "+٤٤ ٢٠ ٧٩٤٦ ٠٩٥٨",
            "+44\u200e 20 7946 0958",
            "01.99.00.12.34",
            "030 / 23125678",
        ],
        *["+376 712 345", "0044 20 7946 0958", "202/555-0143", "8 (800) 555-01-43", "(11) 95555-0143"],
    ],
    "[CARD]": ["4111 1111 1111 1111", "5555–5555–5555–4444", "378282246310005", "3782 822463 10005"],
    "[IBAN]": ["GB82 WEST 1234 5698 7654 32", "de89370400440532013000", "NO93\xa08601\xa01117\xa0947"],
}


def redacted(text, **options):
    return next(redact([{"text": text}], **options))["text"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(ATOMS), max_size=12).map("".join))
def test_the_core_equals_the_reference(text):
    assert redacted(text) == reference.redact(text)


@pytest.mark.parametrize(("marker", "detail"), [(marker, one) for marker in FOUND for one in FOUND[marker]])
def test_what_is_replaced(marker, detail):
    for frame in "{}", "See {}.", "<{}>, then", "'{}'\n", "请联系{}。谢谢", "at:{} or", "a—{}—b":
        assert redacted(frame.format(detail)) == frame.format(marker)


@pytest.mark.parametrize(
    "text",
    [
        *[
            "version 1.2.3.4",
            "Version: 11.2.3.4 to 11.2.3.5, 11.2.3.6",
            "v1.2.3.4",
            '"fileVersion": "5.6.7.8"',
        ],
        *["numpy==1.2.3.4", "Chrome/120.1.2.3", "tool-1.2.3.4", "1.2.3.4-beta", "Firefox 1.5.0.3", "4.2.0.0"],
        *["1.3.6.1.4.1.311", "256.1.1.1", "01.2.3.4", "10.0.0.1", "127.0.0.1", "192.168.1.1", "172.16.4.2"],
        *["203.0.113.9", "255.255.255.0", "2001:db8::1:2", "fe80::1:2", "2024:12:31", "2024-12-31 23:59:59"],
        *[
            "react@18.2.0",
            "logo@2x.png",
            "@someone.here",
            "a@b",
            "978-0-306-40615-7",
            "1234567890",
            "+3.14159265358",
        ],
        *["git clone git@example.org:mill/wheel.git", "scp a ann@example.org:~/b", "ssh ann@example.org"],
        *[
            "ssh://ann@example.org/a",
            "q@k.transpose(-2, -1)",
            "x@self.net",
            "a@b.mT",
            "x@np.ones(3)",
            "x@w.real",
        ],
        *[
            "kernel 2.6.32.27",
            "rsync a ann@example.org:backup",
            "pip install https://a.b/c.git@v1.0.dev",
            "12.6.32.27 or later",
            "call 2024-12-31",
            "mobile 2010-2015",
            "a + 1234567890",
        ],
        *["4111 1111 1111 1112", "1111 1111 1111 1117", "0.4111111111111111", "GB82 WEST 1234 5698 7654 33"],
        *["02134-1234", "01-02-2024 10", "0100 0001 65", "(29075) 1950"],
        *["863 957 1072 1234", "4111-111-111-1111", "1.0.0+20130313144700"],
    ],
)
def test_what_is_left(text):
    assert redacted(text) == text


@pytest.mark.parametrize(
    "frame",
    [
        "Tel. {}",
        "PHONE NUMBER:\n{}",
        "call me at {}.",
        "My number is {}",
        "☎ {}",
        "Тел.: {}",
        "联系电话：{}",
        "전화번호는 {}입니다",
    ],
)
@pytest.mark.parametrize("number", ["5550143", "55 50 14 37", "(0)30/555-0143", "+ 49 30 5550143"])
def test_any_form_counts_after_a_word_for_phones(frame, number):
    assert redacted(frame.format(number)) == frame.format("[PHONE]")
    assert "[PHONE]" not in redacted(f"My order number is {number}")


def test_a_list_of_numbers_is_replaced_one_by_one():
    text = "Tél. 030 5550143 / 030 5550144, 555 0145 or +44 20 7946 0958 24 hours"
    assert redacted(text) == "Tél. [PHONE] / [PHONE], [PHONE] or [PHONE] 24 hours"


@pytest.mark.parametrize("frame", ["문의는{}로", "{}இல்", "ל{}", "{}'ya"])
def test_an_attached_ending_stays(frame):
    for detail, marker in ("ann@example.org", "[EMAIL]"), ("+1 202 555 0143", "[PHONE]"), ("8.8.8.8", "[IP]"):
        assert redacted(frame.format(detail)) == frame.format(marker)


def test_a_colon_alone_does_not_make_a_login():
    assert redacted("ann@example.org:secret") == "[EMAIL]:secret"


def test_kinds_are_chosen_and_counted_with_no_state():
    text = "ann@example.org, bob@example.org, 8.8.8.8:53, 202-555-0143"
    records = [{"n": n, "body": text} for n in range(3)]
    stream = redact(records, "body", kinds=["email", "ip"])
    assert list(stream) == [{"n": n, "body": "[EMAIL], [EMAIL], [IP]:53, 202-555-0143"} for n in range(3)]
    assert stream.counts["redacted"] == {"email": 6, "ip": 3}
    assert records[0]["body"] == text
    assert redacted(text, kinds="phone") == text.replace("202-555-0143", "[PHONE]")


@pytest.mark.parametrize(
    "unit", ["a", "a.", "a@", "@a.", "1", "1.", "1 ", "+1", "(", "2000:", "de89", "@a.bc:", "\xad"]
)
def test_a_megabyte_of_one_thing(unit):
    text = unit * (1_000_000 // len(unit))
    assert redacted(f"{text}@ ann@example.org") == f"{text}@ [EMAIL]"


@pytest.mark.parametrize("kinds", [[], ["emails"], None])
def test_unknown_kinds_are_refused(kinds):
    with pytest.raises(FlakemillError, match="'email', 'ip', 'phone', 'card', 'iban'"):
        redact([], kinds=kinds)
