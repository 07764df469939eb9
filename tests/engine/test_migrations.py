import uuid

from django.core.management import call_command
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

from agentflow.engine import children
from agentflow.engine.models import Run


def test_the_migrations_match_the_models(database, capsys):
    call_command("makemigrations", "--check", "--dry-run")
    assert "No changes detected" in capsys.readouterr().out


def test_a_parent_that_waited_for_its_one_child_under_the_first_schema_still_does(database):
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("CREATE SCHEMA earlier; SET LOCAL search_path = earlier")
        old = MigrationExecutor(connection).migrate([("engine", "0002_guards")]).apps
        keyring = old.get_model("audit", "Keyring").objects.create(id=uuid.uuid4())

        def add(parent=None):
            now = timezone.now()
            fields = {"keyring": keyring, "version": 1, "barred": [], "created_at": now, "updated_at": now}
            return old.get_model("engine", "Run").objects.create(parent=parent, status="waiting", **fields)

        parent = add()
        earlier, awaited = add(parent), add(parent)
        grandchild = add(awaited)
        parent.move = {"ways": {"then": "next"}, "child": str(awaited.id)}
        parent.save()
        cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")
        call_command("migrate", verbosity=0)

        parent, *others = [Run.objects.get(id=each.id) for each in (parent, earlier, awaited, grandchild)]
        assert [(each.ordinal, each.generation) for each in others] == [(1, 1), (2, 1), (1, 2)]
        assert (parent.child_count, list(children.awaited(parent))) == (2, [others[1]])
        transaction.set_rollback(True)
