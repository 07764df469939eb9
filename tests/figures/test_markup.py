"""Tables and charts are written without a template, so nothing else escapes their text."""

from lxml import html

from agentflow.console.trends import charts
from agentflow.console.trends.charts import Figure, Series

AWKWARD = '<i>{said}</i> & "x"'


def test_any_text_in_a_table_or_a_chart_stays_text():
    figures = [Figure(AWKWARD, f"/?{AWKWARD}", 1)] * 2
    series = [Series(AWKWARD, figures, "good", shape) for shape in ("bar", "line")]
    chart = charts.draw("a", "A", [(AWKWARD, "")] * 2, series, note="", when_empty="")
    page = html.fromstring(f"<div><table>{chart.table.body}</table><svg>{chart.marks}</svg></div>")
    assert not page.xpath("//i") and page.xpath("//a/@href") == [f"/?{AWKWARD}"] * 8
    assert [each.text_content() for each in page.xpath("//th | //td")] == [AWKWARD] * 6
    assert [len(page.xpath(f"//{shape}")) for shape in ("rect", "line", "circle")] == [2, 1, 2]
