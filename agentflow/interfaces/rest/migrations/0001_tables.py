import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True
    replaces = [("rest", "0001_initial")]

    dependencies = [
        ("audit", "0001_tables"),
    ]

    operations = [
        migrations.CreateModel(
            name="Reply",
            fields=[
                (
                    "fingerprint",
                    models.BinaryField(
                        help_text="Of the account, the route and the key.", primary_key=True, serialize=False
                    ),
                ),
                ("body_fingerprint", models.BinaryField()),
                ("answer_box", models.BinaryField()),
                ("created_at", models.DateTimeField()),
                (
                    "keyring",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="audit.keyring",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "indexes": [models.Index(fields=["created_at"], name="reply_by_age")],
            },
        ),
    ]
