"""Celery, as a doorbell. A message says only "look at this run": losing it loses nothing, and twice does nothing."""

import functools
import json
import logging
from datetime import timedelta
from typing import Any
from uuid import UUID, uuid4

from celery import Celery
from django.conf import settings
from kombu import Exchange, Producer, Queue
from kombu.exceptions import KombuError
from redis import RedisError

logger = logging.getLogger(__name__)

ADVANCE = "agentflow.advance"
PING = "agentflow.ping"
PATIENCE = timedelta(seconds=2)
"""The scheduler rings again for a ready run that no worker has taken by then."""

_GIVE_UP_SECONDS = 0.1
_SILENT_SECONDS = 2
_MOST_IDLE_PRODUCERS = 32
_AS_JSON: dict[str, Any] = {"content_type": "application/json", "content_encoding": "utf-8"}

app = Celery("agentflow", broker=settings.REDIS_URL, fixups=[])
app.conf.update(
    task_default_queue="agentflow",
    task_ignore_result=True,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    broker_transport_options={
        # Leases do the work of acknowledgements, so Redis need not keep a copy of what it has handed out.
        "ack_emulation": False,
        # Without these, a silent Redis blocks the consumer for good, even in hanging up.
        "socket_connect_timeout": _SILENT_SECONDS,
        "socket_timeout": _SILENT_SECONDS,
        # No message has a priority, and each step is one more list to ask for in every queue.
        "priority_steps": [0],
    },
    # A message only puts its run in the worker's own line, from which an idle worker can still take it.
    worker_prefetch_multiplier=0,
    # No task is acknowledged late, so this only spares a warning at each new connection.
    worker_cancel_long_running_tasks_on_connection_loss=True,
    worker_enable_remote_control=False,
    worker_disable_rate_limits=True,
    worker_hijack_root_logger=False,
    worker_redirect_stdouts=False,
)

# Publishing has an app of its own, because it must give up at once where a consumer must wait.
_publisher = Celery("agentflow-publisher", broker=settings.REDIS_URL, fixups=[], set_as_current=False)
_publisher.conf.update(
    task_default_queue="agentflow",
    broker_connection_timeout=_GIVE_UP_SECONDS,
    broker_transport_options={
        "max_retries": 0,
        "socket_connect_timeout": _GIVE_UP_SECONDS,
        "socket_timeout": _GIVE_UP_SECONDS,
    },
)
# Celery's pool of them makes a new channel for each message.
_idle_producers: list[Producer] = []


def ring(run_id: UUID, workflow: str = "", is_urgent: bool = False) -> bool:
    queue = queue_of(workflow) if workflow else None
    return _publish(ADVANCE, str(run_id), queue=queue, workflow=workflow, is_urgent=is_urgent)


@functools.lru_cache(maxsize=1024)
def queue_of(workflow: str) -> Queue:
    """A rollback uses its workflow's."""
    name = f"agentflow.workflow.{workflow.partition('/')[0]}"
    return Queue(name, Exchange(name), name)


def private_queue(name: str) -> Queue:
    """A queue for one worker's pings, which Redis forgets soon after that worker has gone."""
    return Queue(f"agentflow.{name}", Exchange(f"agentflow.{name}"), f"agentflow.{name}", expires=60)


def ping(queue: Queue | None = None) -> bool:
    """A message with no work in it. It shows that a worker hears, and it warms up the publisher."""
    return _publish(PING, queue=queue)


def _publish(task: str, *args: str, queue: Queue | None, **headers: Any) -> bool:
    """A task message of Celery's protocol 2. `send_task` takes twice as long to add what we never read."""
    headers |= {"lang": "py", "task": task, "id": str(uuid4())}
    name, body = queue.name if queue else _publisher.conf.task_default_queue, json.dumps([args, {}, {}])
    try:
        producer = _idle_producers.pop()
    except IndexError:
        producer = Producer(_publisher.connection_for_write(), auto_declare=False)
    try:
        producer.publish(body, exchange="", routing_key=name, headers=headers, **_AS_JSON)
    except (KombuError, RedisError, OSError) as error:
        logger.debug("Redis took no message (%s); the scheduler will ring again.", type(error).__name__)
        return False
    finally:
        if len(_idle_producers) < _MOST_IDLE_PRODUCERS:
            _idle_producers.append(producer)
        elif producer.connection:
            producer.connection.release()
    return True
