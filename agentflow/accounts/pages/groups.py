"""The admin's pages of groups."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from agentflow.accounts import groups
from agentflow.accounts.models import Account
from agentflow.accounts.pages.acting import MANAGE, changing, form_page, report, signed_in
from agentflow.accounts.pages.forms import GROUP_HINT
from agentflow.accounts.people import AccountError, kept_by_provider
from approvals import access, staffing
from audit.access import ROLE_PREFIX


class GroupForm(forms.Form):
    name = forms.CharField(max_length=150, help_text=GROUP_HINT)


class MemberForm(forms.Form):
    person = forms.ModelChoiceField(Account.objects.all(), error_messages={"required": "Choose a person."})
    remove = forms.BooleanField(required=False)


@form_page
def every(request: HttpRequest) -> HttpResponse:
    admin = signed_in(request, MANAGE)
    form = GroupForm(request.POST if request.method == "POST" else None)
    try:
        if form.is_valid():
            with changing(admin):
                return redirect("group", groups.add(form.cleaned_data["name"]).pk)
    except AccountError as error:
        form.add_error("name", str(error))
    known, waiting, staff = dict(groups.every().values_list("name", "pk")), groups.waiting(), staffing.roster()
    in_rules, spelt = groups.in_rules(), {name.casefold(): name for name in known}
    rows = [
        {
            "name": name,
            "pk": known.get(name),
            "look_alike": None if name in known else spelt.get(name.casefold()),
            "waiting": waiting[name],
            "is_in_rules": name in in_rules,
            "reviewers": len(staff.get(name, ())),
        }
        for name in sorted({*known, *waiting, *in_rules}, key=str.casefold)
    ]
    return render(request, "accounts/groups.html", {"rows": rows, "form": form}, status=422 if form.errors else 200)


@form_page
def group(request: HttpRequest, group_id: int) -> HttpResponse:
    admin, found = signed_in(request, MANAGE), get_object_or_404(groups.every(), pk=group_id)
    if request.method == "POST":
        try:
            with changing(admin):
                if "delete" in request.POST:
                    groups.delete(found)
                    messages.success(request, f"The group {found.name} is deleted.")
                    return redirect("groups")
                if not (form := MemberForm(request.POST)).is_valid():
                    raise AccountError("Choose a person.")
                person, joins = form.cleaned_data["person"], not form.cleaned_data["remove"]
                waiting = groups.set_member(found, person, joins, admin)
            report(request, waiting, f"{person.username} is {'in' if joins else 'no longer in'} {found.name}.")
            if "groups" in kept_by_provider(person):
                messages.error(request, "Their next sign-in undoes this, unless you change it at your provider too.")
        except AccountError as error:
            messages.error(request, f"Nothing was changed. {error}")
        return redirect("group", group_id)
    persons = Account.objects.filter(is_active=True).exclude(groups__name=ROLE_PREFIX + "agent")
    context = {
        "group": found,
        "members": Account.objects.filter(groups=found).order_by("username"),
        "able": set(access.reviewers().filter(groups=found).values_list("pk", flat=True)),
        "others": persons.exclude(groups=found).order_by("username"),
        "waiting": groups.waiting()[found.name],
    }
    return render(request, "accounts/group.html", context)
