"""The fates of these columns under erasure, for tests/privacy/test_columns.py."""

COLUMNS = {
    "outside.OutsideCall": {
        "by_key": "outcome_box",
        "keyed": "key asked",
        "clean": "obligation is_key_reusable status redeemed_at report_by finished_at is_reported doubt",
    },
    "outside.CallLog": {"clean": "id keyring seq head title asked_by created_at"},
    "callbacks.AllowedAddress": {"staff": "address is_internal allowed_by allowed_at"},
    "callbacks.Callback": {"by_key": "target_box", "clean": "id obligation run seen told due_at lease attempts error"},
    "a2a.Received": {"by_key": "message_box", "keyed": "fingerprint context", "clean": "run at"},
}
