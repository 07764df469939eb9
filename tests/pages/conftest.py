import html
import re

import pytest
from django.test import Client


class Visitor(Client):
    def read(self, address, **query):
        """The words of a page that must answer 200."""
        response = self.get(address, query)
        assert response.status_code == 200
        return self.words(response)

    @staticmethod
    def words(response):
        main = response.content.decode().partition("<main")[2].partition("</main>")[0]
        return " ".join(html.unescape(re.sub("<[^>]*>", " ", "<" + main)).split())


@pytest.fixture
def visitor(database):
    def signed_in(account=None, **options):
        client = Visitor(headers={"host": "localhost"}, **options)
        if account:
            client.force_login(account)
        return client

    return signed_in
