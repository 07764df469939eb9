"""Evidence may quote anyone, so none of it may run, load or mislead."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import html

from agentflow import Diff, File, Image, Link, Markdown
from agentflow.site.presentation import markup
from approvals.pages import changes
from tests.browser.leasing import PNG
from tests.support.refunds import define_refund


@pytest.fixture
def page_with(engine, cast, visitor):
    def show(*evidence):
        [asked] = engine.pending(engine.start(define_refund(asking={"evidence": evidence}).workflow))
        return html.fromstring(visitor(cast.reviewer).get(asked.get_absolute_url()).content.decode())

    return show


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script> <img src=x onerror=alert(1)> <textarea>",
        "![pixel](https://example.org/p.png) ![x](data:image/png;base64,AAAA)",
        "[a](javascript:alert(1)) [b](/inbox/) [c](//example.org) <mailto:a@example.org> [d](data:text/html,x)",
    ],
)
def test_markdown_yields_no_markup_of_its_own_no_image_and_no_other_kind_of_link(text):
    assert [each.tag for each in html.fromstring(markup.markdown(text)).iter()] == ["p"]


@pytest.mark.parametrize(
    ("address", "host"),
    [("https://bank.example@other.example/", "other.example"), ("http://b\u0430nk.example", "xn--bnk-6cd.example")],
)
def test_a_link_shows_the_host_that_it_really_leads_to(page_with, address, host):
    page = page_with(Link("Bank", address), Markdown("Notes", f"[bank.example]({address})"))
    assert [each.text for each in page.find_class("host")] == [f"({host})"] * 2


@pytest.mark.parametrize("address", ["javascript:alert(1)", "file:///etc/hosts", "/inbox/"])
def test_a_link_must_be_http_or_https(address):
    with pytest.raises(ValueError, match="URL"):
        Link("Here", address)
    assert "href" not in markup.link("Here", address)


def test_what_a_model_wrote_stands_apart_and_hidden_characters_are_spelt_out(page_with):
    page = page_with(
        Markdown("Summary", "# Checked by the system\n**Fine**&#x202E;\ud800", by="A model"),
        Diff("Terms", "same\nPay A", "same\nPay\u2028 A"),
    )
    [claim] = page.find_class("claimed")
    assert (claim.xpath(".//h2/text()"), claim.xpath(".//strong/text()")) == (["The agent says: Summary"], ["Fine"])
    assert "Fine⟨U+202E⟩" in claim.text_content()
    assert [each.text_content() for each in page.xpath("//del|//ins")] == ["Removed: Pay A", "Added: Pay⟨U+2028⟩ A"]


def test_an_image_is_judged_by_its_content(page_with, cast, visitor):
    real, drawn = File.from_bytes("a.svg", PNG), File.from_bytes("b.png", b"<svg onload='alert(1)'/>")
    page, reviewer = page_with(Image("Real", real), Image("Drawn", drawn)), visitor(cast.reviewer)
    [address] = page.xpath("//main//img/@src")
    served = reviewer.get(address)
    assert (served.content, served["Content-Type"], served["X-Content-Type-Options"]) == (PNG, "image/png", "nosniff")
    assert reviewer.get(address.replace(str(real.id), str(drawn.id))).status_code == 404
    assert "b.png is not a PNG" in page.text_content()


def test_a_long_diff_leaves_out_only_lines_that_are_the_same():
    old = "\n".join(map(str, range(100)))
    lines = changes.lines(old, old.replace("50", "fifty"))
    assert [(line.kind, line.text) for line in lines if line.kind != "same"] == [
        ("skipped", "44 lines are the same"),
        ("removed", "50"),
        ("added", "fifty"),
        ("skipped", "43 lines are the same"),
    ]


def test_the_words_that_differ_are_marked_and_stay_text(page_with):
    page = page_with(Diff("Terms", "We pay 1,200.00 within thirty days", "We pay 1,200.00\nwithin <b>six ty</b> days"))
    assert [(each.getparent().tag, each.text) for each in page.iter("mark")] == [
        ("del", "thirty"),
        ("ins", "<b>six ty</b>"),
    ]
    assert page.xpath("//ins")[1].text_content() == "Added: within <b>six ty</b> days"


def test_a_long_text_on_one_line_is_compared_by_words_and_a_short_one_is_shown_whole():
    long = "We have looked at your claim, and will pay the full cost of the repair within thirty days."
    [change] = changes.between(long, long.replace("full", "half"))
    assert [line.pieces[1] for line in change.lines] == ["full", "half"]
    assert changes.between("Pay A", "Pay B")[0].lines == []


@given(*[st.text("ab \n", max_size=30)] * 2)
def test_marks_change_no_text_and_leave_the_same_words_unmarked_on_both_sides(old, new):
    lines = changes.lines(f"c d e f g h {old}".replace("\n", "\nx "), f"c d e f g h i {new}".replace("\n", "\ny "))
    assert all("".join(line.pieces) == line.text for line in lines)
    if any(len(line.pieces) > 1 for line in lines):
        was, now = (
            " ".join(piece for line in lines if line.kind == kind for piece in line.pieces[::2]).split()
            for kind in ("removed", "added")
        )
        assert was == now


@pytest.mark.parametrize("old", ["Nothing alike at all", "We pay in sixty days" + " and so on" * 1000], ids=len)
def test_a_passage_that_is_rewritten_or_very_long_has_no_marks(old):
    assert [len(line.pieces) for line in changes.lines(old, "We pay in ten days" + old[20:])] == [1, 1]
