import re

from agentflow.site.presentation import navigation


def links(response, label):
    bar = re.search(rf'<nav [^>]*aria-label="{label}".*?</nav>', response.content.decode(), re.DOTALL)
    return {name: "aria-current" in tag for tag, name in re.findall(r"<a ([^>]*)>([^<]*)", bar[0])} if bar else None


def test_admin_pages_share_one_place_in_the_top_bar(cast, visitor):
    page = visitor(cast.admin).get("/memory/")

    assert [name for name, is_current in links(page, "Main").items() if is_current] == ["Admin"]
    assert [name for name, is_current in links(page, "Admin").items() if is_current] == ["Memory"]
    assert "Credentials" in links(page, "Admin").keys() - links(page, "Main").keys()


def test_an_area_offers_only_what_the_account_may_open(cast, visitor):
    page = visitor(cast.auditor).get("/password/")

    assert "Admin" not in links(page, "Main")
    assert links(page, "Your account")["Password"]
    assert "While you are away" not in links(page, "Your account")
    assert links(visitor(cast.auditor).get("/history/"), "Your account") is None


def test_each_tab_leads_to_a_page_of_its_name_in_one_section(cast, visitor):
    for account, name, tabs in (
        (cast.admin, "Admin", navigation.ADMIN),
        (cast.admin, "History", navigation.HISTORY),
        (cast.operator, "Dashboard", navigation.DASHBOARD),
    ):
        client = visitor(account)
        for tab in tabs:
            page = client.get(tab.address)
            assert [each.strip() for each, is_current in links(page, "Main").items() if is_current] == [name]
            assert [each for each, is_current in links(page, name).items() if is_current] == [tab.label]
            heading = re.search("<h1>(.*?)</h1>", page.text)[1]
            assert heading.startswith(tab.label) or (tab == tabs[0] and heading == name)


def test_no_word_is_in_both_rows(cast, visitor):
    page = visitor(cast.operator).get("/dashboard/")
    assert not {each.strip() for each in links(page, "Main")} & links(page, "Dashboard").keys()


def test_the_charts_share_a_tab_and_their_filters(cast, visitor):
    page = visitor(cast.operator).get("/dashboard/spend/?period=7d")
    assert links(page, "Dashboard")["Charts"]
    assert links(page, "Charts") == {"Runs over time": False, "Reviews over time": False, "Costs over time": True}
    assert 'href="/dashboard/reviews/?period=7d"' in page.text


def test_the_api_docs_are_a_page_of_the_site(cast, visitor):
    assert "Dashboard" in links(visitor(cast.operator).get("/api/v1/docs"), "Main")
