"""Questions, and the call that is held for its conditions."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("engine", "0003_children_forks_and_undo"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="held",
            field=models.JSONField(
                default=dict, help_text="The call that was approved with conditions, until it is released."
            ),
        ),
        migrations.AlterField(
            model_name="run",
            name="stand",
            field=models.TextField(
                blank=True,
                choices=[
                    ("approval", "an approval"),
                    ("question", "an answer"),
                    ("call", "its call"),
                    ("once", "another run's call with the same key"),
                    ("effect", "the outcome of a call that it may have to undo"),
                    ("operator", "an operator to say how to go on"),
                    ("doubt", "a person to say whether its call happened"),
                    ("timer", "a timer"),
                    ("signal", "a signal"),
                    ("child", "its child runs"),
                    ("join", "a worker to start or take up its child runs"),
                ],
            ),
        ),
    ]
