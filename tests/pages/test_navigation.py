import re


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
