from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("engine", "0007_erasure"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="marked_box",
            field=models.BinaryField(help_text="Each sensitive value that it has held, with its field.", null=True),
        ),
    ]
