"""The routes of people, groups and tokens."""

from django.urls import path

from agentflow.accounts.pages import groups, people, tokens

urlpatterns = [
    path("people/", people.everyone, name="people"),
    path("people/invite/", people.invite, name="invite"),
    path("people/add-agent/", people.add_agent, name="add-agent"),
    path("people/<int:account_id>/", people.person, name="person"),
    path("people/<int:account_id>/tokens/", tokens.of_agent, name="agent-tokens"),
    path("people/<int:account_id>/tokens/<int:token_id>/revoke", tokens.revoke, name="revoke-token"),
    path("people/<int:account_id>/do/<slug:action>", people.act, name="act-on-person"),
    path("groups/", groups.every, name="groups"),
    path("groups/<int:group_id>/", groups.group, name="group"),
    path("tokens/", tokens.own, name="tokens"),
    path("tokens/all/", tokens.every, name="all-tokens"),
]
