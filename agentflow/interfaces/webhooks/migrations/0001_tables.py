from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True
    replaces = [("webhooks", "0001_initial")]

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Delivery",
            fields=[
                (
                    "fingerprint",
                    models.BinaryField(
                        help_text="Of the webhook's name and the delivery's id.", primary_key=True, serialize=False
                    ),
                ),
                ("created_at", models.DateTimeField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
    ]
