"""`extract_text`, on model-written pages."""

import sys

import pyarrow as pa
import pytest

from flakemill import FlakemillError, extract_text
from flakemill.curation import extraction
from support.prose import page

pytest.importorskip("selectolax")

FIRST, SECOND, THIRD = (page(seed).replace("\n", " ") for seed in range(3))
ARTICLE = f"<h1>The mill</h1><p>{FIRST}</p><p>{SECOND}</p>"
TEXT = f"The mill\n\n{FIRST}\n\n{SECOND}"
LINKS = "<ul>" + "".join(f"<li><a href='/{n}'>Another page, number {n}</a>" for n in range(9)) + "</ul>"


def text_of(html):
    """Or the reason for which the page is dropped."""
    stream = extract_text([{"html": html}])
    return next((record["text"] for record in stream), None) or next(iter(stream.counts["dropped"]))


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("Flour", "Flour"),
        ("\ufeff<title>Mill</title><p>a\n  b&nbsp;c<b>d</b> e&shy;f &lt;p&gt;<p>g<br>h",
         "a b cd ef <p>\n\ng\nh"),
        ("<h2>Kinds<a href='#k'>¶</a></h2><ul><li>rye<ol start=4><li>dark<li>light</ol><li>oat</ul>",
         "Kinds\n\n- rye\n  4. dark\n  5. light\n- oat"),
        ("<table><tr><th>Kind<th>Sacks<th>Mill<tr><td><p>rye<td><td><a href=/a>old</a></table>",
         "Kind | Sacks | Mill\nrye | | old"),
        ("<p>Run:<pre>  if a:\n\n\t<span class=comment># b</span>  c\n</pre><p>Done.",
         "Run:\n\n  if a:\n\n\t# b  c\n\nDone."),
        ("<pre><div><span>  </span>a</div><div>    b</div></pre>", "  a\n    b"),
        ("<p>10<sup>6</sup> sacks on the 4<sup>th</sup>", "10^6 sacks on the 4th"),
        ("<p>So <math><semantics><mi>x</mi><annotation encoding='application/x-tex'>x^2</annotation>"
         "</semantics></math><span aria-hidden=true>x2</span> grows.", "So x^2 grows."),
        ("<p>水车<b>转动</b>。<p>Мельница", "水车转动。\n\nМельница"),
    ],
)  # fmt: skip
def test_the_form_of_the_text(html, text):
    assert text_of(html) == text


@pytest.mark.parametrize(
    "furniture",
    [
        f"<nav>{LINKS}</nav>",
        f"<div>{LINKS}</div>",
        f"<footer><p>{THIRD}</footer>",
        f"<div class='cookieBanner'><p>{THIRD}</div>",
        f"<div role=dialog><p>{THIRD}</div>",
        f"<section id=comments><h2>Replies</h2>{f'<p>{THIRD}' * 30}</section>",
        f"<ol>{f'<li class=comment><article><p>{THIRD}</article>' * 9}</ol>",
        f"<div style='DISPLAY: none'><p>{THIRD}</div><p hidden>{THIRD}</p>",
        f"<script>let a = '<p>{THIRD}'</script><style>p {{}}</style><noscript>{THIRD}</noscript>",
        f"<div><h3><a href=/next>The next story</a></h3><p>{THIRD[:200]}</div>",
        "<figure><img src=a.png><figcaption>In winter.</figcaption></figure><div>Advertisement</div>",
    ],
    ids=range(11),
)
def test_what_is_not_the_text_goes(furniture):
    assert text_of(f"{furniture}<article>{ARTICLE}</article>{furniture}") == TEXT
    assert text_of(f"<div>{ARTICLE}{furniture}</div>") == TEXT


@pytest.mark.parametrize(
    "layout",
    [
        "<form id=page>{}</form>",
        "<body class='has-sidebar comments-open'><div class=content-sidebar-wrap>{}</div>",
        "<div class='post tag-cookies category-social'>{}</div>",
        "<div style='display:none'>{}</div>",
        f"<table><tr><td>{LINKS}<td>{{}}</table>",
        "<font><span>{}</span></font>",
    ],
)
def test_no_box_around_the_text_hides_it(layout):
    assert text_of(layout.format(ARTICLE)) == TEXT


def test_the_title_and_lead_join_a_text_in_another_box():
    html = f"<div><h1>The mill</h1>Today<p>{THIRD[:150]}</div><div class=a>{f'<p>{FIRST}' * 5}</div>"
    assert text_of(html).split("\n\n") == ["The mill", THIRD[:150].strip(), *[FIRST] * 5]


@pytest.mark.parametrize(
    ("html", "reason"),
    [
        ("", "no text"),
        (f"<nav>{LINKS}</nav><div class=cookie-notice>We use cookies on this site.</div>", "no text"),
        ("<div>" * 509 + "a", "a"),
        ("<div>" * 200_000 + "a", "too deep"),
        ("<table><td>" * 200 + "a", "too deep"),
        ("<template>" * 600 + "a", "too deep"),
        ("a" + " " * 2**25, "too large"),
        ("<p " + "a " * 500_000, "too complex"),
        ("".join(f"<x{n}></x{n}>" for n in range(12_000)), "too complex"),
        ("<!---->" * 2_000_001, "too complex"),
    ],
    ids=range(10),
)
def test_reasons_and_limits(html, reason):
    assert text_of(html) == reason


def test_a_text_depends_on_its_page_alone(monkeypatch):
    pages = [
        f"<b><p>{page(n)}<table><td>{page(n % 3) * (n % 40)}" + "<div>" * (600 * (n % 9 == 0))
        for n in range(90)
    ]
    alone = [text for html in pages if (text := text_of(html)) != "too deep"]
    monkeypatch.setenv("NIX_BUILD_CORES", "3")
    assert [record["text"] for record in extract_text(pa.table({"html": pages}))] == alone
    assert len(alone) == 80


def test_the_text_takes_the_place_of_the_html():
    record = {"url": "a", "page": "<p>Flour"}
    assert list(extract_text([record], "page", "body")) == [{"url": "a", "body": "Flour"}]
    assert list(extract_text([record], "page", "page")) == [{"url": "a", "page": "Flour"}]
    assert record == {"url": "a", "page": "<p>Flour"}


@pytest.mark.parametrize(
    ("record", "message"),
    [({"text": "a"}, "has no field 'html'"), ({"html": None}, "not text"), ({"html": "\ud800"}, "surrogate")],
)
def test_a_bad_record_is_named(record, message):
    with pytest.raises(FlakemillError, match=f"Record 2.*{message}"):
        list(extract_text([{"html": "a"}, record]))


def test_only_the_pinned_selectolax_is_used(monkeypatch):
    extraction.lexbor_functions.cache_clear()
    monkeypatch.setattr("selectolax.__version__", "9.0")
    with pytest.raises(ImportError, match=r'pythonPackages = \[ "selectolax==1'):
        extract_text([])
    monkeypatch.setitem(sys.modules, "selectolax", None)
    with pytest.raises(FlakemillError, match=r"flakemill\[html\]"):
        extract_text([])
