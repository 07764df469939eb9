from agentflow import Agent
from agentflow.engine.models import Credential
from audit.verification import verify

SECRET = "a-sample-secret"


def test_an_admin_stores_and_removes_a_credential_and_no_page_shows_it(cast, visitor):
    Agent("payer", instructions="", credentials=["bank"])
    admin = visitor(cast.admin)
    assert "Not set here" in admin.read("/credentials/")
    mistaken = admin.post("/credentials/", {"name": "The bank", "value": SECRET})
    assert (mistaken.status_code, "small letters" in mistaken.text) == (422, True)

    stored = admin.post("/credentials/", {"name": "bank", "value": SECRET}, follow=True)
    assert "Granted to payer · stored by sample-admin" in stored.text
    history = [admin.get(each).text for each in ("/history/", f"/history/{Credential.objects.get().id}/1/")]
    assert all("sample-admin stored the credential bank" in page for page in history)
    assert not any(SECRET in page for page in (mistaken.text, stored.text, *history))

    assert "is removed" in admin.post("/credentials/", {"remove": "bank"}, follow=True).text
    assert "No credential of that name" in admin.post("/credentials/", {"remove": "bank"}).text
    assert Credential.objects.get().value_box is None
    verify()
