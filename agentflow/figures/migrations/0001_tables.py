from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True
    replaces = [("figures", "0001_initial")]

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Progress",
            fields=[
                ("id", models.SmallIntegerField(primary_key=True, serialize=False)),
                (
                    "through",
                    models.BigIntegerField(default=0, help_text="The id of the last event that has been read."),
                ),
                (
                    "gaps",
                    models.JSONField(
                        default=list, help_text="Ids that were passed over, and whose events may yet commit."
                    ),
                ),
                ("hinted_at", models.DateTimeField(null=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Report",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("sums", models.JSONField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Sum",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "span",
                        "measure",
                        "part",
                        "start",
                        "workflow",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("span", models.IntegerField(help_text="In seconds.")),
                (
                    "measure",
                    models.TextField(
                        choices=[
                            ("runs", "Events of runs, by what happened"),
                            ("outcomes", "Approvals, by how they ended"),
                            ("decisions", "Time to decision"),
                            ("spend", "Lines of the ledger of costs"),
                            ("step", "Step time"),
                            ("call", "Call time"),
                            ("lag", "Queue lag"),
                        ]
                    ),
                ),
                ("part", models.TextField(help_text="A step, some groups or a model. Blank for the whole.")),
                ("start", models.DateTimeField()),
                ("workflow", models.TextField(help_text="Blank for requests that belong to no run.")),
                (
                    "amounts",
                    models.JSONField(help_text="Whole numbers by name. Of times, how many fell into each bin."),
                ),
                ("slowest", models.JSONField(help_text="Of timings, the longest few: seconds, run, step and time.")),
                (
                    "lowest",
                    models.BigIntegerField(
                        help_text="Of the counted events' ids, by which they are found again.", null=True
                    ),
                ),
                ("highest", models.BigIntegerField(null=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
    ]
