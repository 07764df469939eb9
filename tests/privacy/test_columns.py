"""What erasure does to each column. A new column fails here until somebody has thought about it."""

import pytest
from django.apps import apps

from agentflow.engine.models import Run
from agentflow.privacy import wiping
from approvals.models import Obligation
from audit.models import Keyring
from tests.privacy.erasing import erase
from tests.privacy.marked import SUBJECT, plant
from tests.support.areas import gathered

SUBJECTS = "id keyring seq head"
# `by_key`: a box that no longer opens. `blanked`: overwritten. `deleted`: the row goes.
# `keyed`: a hash under the installation's secret, which stays, and tells nothing without the master key and a guess.
# `staff`: about or by those who have accounts, and so not a data subject's.
# `clean`: ids, counts, times, statuses, salted digests, and the names of accounts, groups and things in the code.
COLUMNS = {
    **gathered("columns", "COLUMNS"),
    "audit.Keyring": {"blanked": "record context", "clean": "id"},
    "audit.Event": {
        "by_key": "payload",
        "clean": "id at trail seq format subject kind actor step about ref commitment hash",
    },
    "audit.Attachment": {"deleted": "id keyring file_id content"},
    "audit.Journal": {"clean": f"{SUBJECTS} title"},
    "audit.Seal": {"clean": "start frontier leaves lowest highest checkpoint at"},
    "audit.Sealer": {"clean": "id gaps trouble webhook_trouble"},
    "engine.Run": {
        "by_key": "entry_box ending_box state_box marked_box",
        "blanked": "title key labels requested_by barred move queue held stale_calls",
        "clean": f"""{SUBJECTS} workflow version parent ordinal generation forked_from origin rolls_back started_by
            budgets status step stand cause interrupt interrupted_by state_seq changed_seq entered_seq patched_bytes
            effect_count message_count child_count step_count idle_steps epoch attempts lost_workers lease_until
            not_before ring_at wake_at blocked_by awaited_grant stopped_by limited_by is_urgent trace
            created_at updated_at erased_at""",
    },
    "engine.Effect": {
        "by_key": "arguments_box decision_box outcome_box",
        "keyed": "once",
        "clean": """id run ordinal step action action_version read_only metered approval doubt undoes status attempts
            unmade in_flight uncertain reconciling created_at started_at lands_by finished_at""",
    },
    "engine.OnceKey": {"keyed": "fingerprint", "clean": "effect"},
    "engine.PlannedChild": {"deleted": "id parent ordinal beginning_box"},
    "engine.Signal": {"deleted": "id run seq name"},
    "engine.Message": {"deleted": "id run ordinal content_box"},
    "engine.Cost": {
        "clean": """id run effect action attempt seq at outcome model prompt_version input_tokens output_tokens
            cache_read_tokens cache_write_tokens latency_ms usd tallies"""
    },
    "engine.BudgetRequest": {"clean": "obligation before offered"},
    "engine.Tally": {"clean": "name usd tokens most_usd most_tokens unpriced unmeasured unanswered request"},
    "engine.Credential": {"staff": f"{SUBJECTS} title name value_box changed_at changed_by"},
    "engine.Process": {
        "clean": "id role name workflows actions busy threads started_at seen_at hearing version release queues witness"
    },
    "approvals.Obligation": {
        "by_key": "request_box",
        "blanked": "title labels barred",
        "clean": f"""{SUBJECTS} kind status owner_kind owner_id asked_by started_by action stage reviewers audience
            counted assignee quorum has_alert allows_bulk warnings revision digest created_at deadline settled_at
            remind_at escalate_at is_escalated is_undecidable seats moves link_digest link_until""",
    },
    "approvals.Decision": {
        "by_key": "words_box",
        "clean": "id obligation revision digest account actor on_behalf_of rule stage choice at",
    },
    "approvals.Snooze": {"deleted": "id account obligation until trail seq"},
    "approvals.KeptUpload": {"deleted": "id holder size kept_at name_box content_box"},
    "approvals.Delegation": {"staff": f"{SUBJECTS} title giver delegate starts_at ends_at"},
    "approvals.SavedFilter": {"staff": "id account name query"},
    "rules.Policy": {"clean": f"{SUBJECTS} title version stamp"},
    "rules.Tally": {"deleted": "key day sum_box"},
    "rules.Share": {"deleted": "id tally holder amount_box is_given_back"},
    "notifications.Notice": {"deleted": "id obligation what revision stage at"},
    "notifications.Delivery": {
        "deleted": """id channel what account obligation revision stage replaces state created_at due_at lease attempts
            error posted words_box"""
    },
    "notifications.Channel": {"staff": f"{SUBJECTS} title medium is_on options_box quiet_until"},
    "notifications.Proposal": {"staff": "obligation options_box"},
    "notifications.Contact": {
        "staff": f"{SUBJECTS} title account address slack_id slack_consent by_mail by_slack digest_hour zone digest_at"
    },
    "memory.Namespace": {
        "blanked": "title",
        "keyed": "id keyring",
        "clean": "seq head entry_count word_count wants_vectors",
    },
    "memory.Entry": {
        "blanked": "text_box vector word_count",
        "clean": "number id namespace seq deleted_seq run workflow written_at expires_at links",
    },
    "memory.Word": {"deleted": "hash entry_count"},
    "memory.Mention": {"deleted": "word entry times word_count"},
    "memory.Sketch": {"deleted": "entry namespace signs"},
    "rest.Reply": {"by_key": "answer_box", "keyed": "fingerprint body_fingerprint", "clean": "keyring created_at"},
    "webhooks.Delivery": {"keyed": "fingerprint", "clean": "created_at"},
    "privacy.Erasure": {
        "keyed": "fingerprint",
        "clean": f"{SUBJECTS} title ordered_by ordered_at code is_noted finished_at",
    },
    "privacy.Hold": {"keyed": "fingerprint", "clean": f"{SUBJECTS} title subject placed_by placed_at lifted_at"},
    "privacy.Target": {"clean": "id erasure part subject progress"},
    "privacy.Tag": {"deleted": "id run fingerprint"},
    "privacy.Periods": {"clean": "workflow keep_days transcript_days minimum_days"},
    "accounts.Account": {
        "staff": """id password last_login is_superuser username first_name last_name email is_staff is_active
            date_joined person is_sample session_epoch link_shown_to"""
    },
    "signin.Tally": {"staff": "key clear_at"},
    "accounts.Token": {"staff": "id account digest created_at label made_by scopes expires_at last_used_at"},
    "accounts.PasswordLink": {"staff": "id account digest made_by mailed_to created_at expires_at"},
    "accounts.Change": {"staff": "id account_id username kind about data actor way at transaction"},
}


def listed(label, *fates):
    return [
        name for fate, names in COLUMNS.get(label, {}).items() if fate in fates or not fates for name in names.split()
    ]


def test_every_column_has_exactly_one_fate():
    """Those of Django's and other libraries' tables are all about accounts."""
    ours = [model for model in apps.get_models() if model.__module__.startswith(("agentflow.", "approvals.", "audit."))]
    others = {model._meta.app_label for model in apps.get_models()} - {model._meta.app_label for model in ours}
    stored = {model._meta.label: sorted(field.name for field in model._meta.concrete_fields) for model in ours}
    assert stored == {label: sorted(listed(label)) for label in COLUMNS}
    assert others <= {"auth", "contenttypes", "sessions", "account", "socialaccount", "mfa"}


@pytest.mark.parametrize(("model", "blanks"), [(Run, wiping.BLANK_RUN), (Obligation, wiping.BLANK_OBLIGATION)])
def test_what_is_listed_as_blanked_is_what_erasure_blanks(model, blanks):
    assert set(listed(model._meta.label, "blanked")) == set(blanks)


def test_the_rows_listed_as_deleted_go_and_the_keys_of_the_boxes_are_destroyed(engine, cast):
    plant(engine, cast)
    deleted = [apps.get_model(label) for label in COLUMNS if listed(label, "deleted")]
    # Other tests make these, or they do not outlive a run that has ended.
    assert {model.__name__ for model in deleted if not model.objects.exists()} == {"PlannedChild", "Sketch", "Tag"}
    erase(SUBJECT)
    assert [model for model in deleted if model.objects.exists()] == []
    owners = [*Run.objects.values_list("keyring"), *Obligation.objects.values_list("keyring")]
    assert all(
        each.is_erased and each.is_context_erased for each in Keyring.objects.filter(id__in=[key for (key,) in owners])
    )
