"""An operator who reads figures off pages, and follows their links."""

from django.test import Client
from lxml import html

from agentflow.figures import summing

RUNS, REVIEWS, SPEND = "/dashboard/flow/", "/dashboard/reviews/", "/dashboard/spend/"


def words(element):
    return " ".join(element.text_content().split())


def seconds(text):
    number, unit = text.split()
    return float(number) * {"ms": 0.001, "s": 1, "min": 60, "h": 3600, "d": 86_400}[unit]


class Operator:
    def __init__(self, account, gatherer):
        self.client, self._gatherer = Client(headers={"host": "localhost"}), gatherer
        self.client.force_login(account)

    def look(self, address, **query):
        """Once the worker and the scheduler have done their parts."""
        self._gatherer.hand_in_timings()
        summing.catch_up()
        return self.open(address, **query)

    def open(self, address, **query):
        response = self.client.get(address, query or None)
        assert response.status_code == 200
        return Page(self, response.request["PATH_INFO"], html.fromstring(response.content.decode()).find(".//main"))


class Page:
    def __init__(self, operator, path, main):
        self._operator, self.path, self.main, self.words = operator, path, main, words(main)

    @property
    def tiles(self):
        return {each.get("id")[5:]: words(each[0]) for each in self.main.xpath("//a[starts-with(@id, 'tile-')]")}

    def table(self, name):
        rows = self.main.xpath(f"//table[@id='table-{name}']/tbody/tr")
        return {words(row[0]): [words(cell) for cell in row[1:]] for row in rows}

    def behind_tile(self, name):
        return self.follow(self.main.get_element_by_id(f"tile-{name}"))

    def behind(self, table, row, column):
        found = self.main.get_element_by_id(f"table-{table}")
        index = [words(each) for each in found.find("thead/tr")].index(column)
        return self.follow(next(each for each in found.find("tbody") if words(each[0]) == row)[index].find("a"))

    def follow(self, link):
        return self._operator.open(link.get("href"))

    @property
    def rows(self):
        """The titles of a list."""
        return sorted(map(words, self.main.xpath(".//a[@class='row-link'] | .//table[@class='calls']/tbody/tr/th")))

    def check_counts(self, table, *columns):
        """Each whole number leads to a list of that many rows."""
        headings = [words(each) for each in self.main.xpath(f"//table[@id='table-{table}']/thead/tr/th")][1:]
        counts = [
            (row, column, int(cell))
            for row, cells in self.table(table).items()
            for column, cell in zip(headings, cells, strict=True)
            if cell.isdecimal() and int(cell) and (column in columns or not columns)
        ]
        assert counts
        assert [(row, column, len(self.behind(table, row, column).rows)) for row, column, _ in counts] == counts
