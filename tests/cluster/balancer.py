"""A load balancer at its most awkward: it takes the web processes in turn, and tries the other if one is slow.

The first request is not taken back, so a web process that was cut off carries it out long after its twin.
"""

import itertools
import threading
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from functools import partial
from types import SimpleNamespace

import httpx

from tests.cluster.system import PUBLIC_NAME, WEBS

_PATIENCE_SECONDS = 0.4


class Balancer:
    def __init__(self):
        self._pool, self._mutex = ThreadPoolExecutor(512), threading.Lock()
        self._turns = defaultdict(lambda: itertools.cycle(itertools.permutations(WEBS)))
        self._http = httpx.Client(timeout=120, trust_env=False, limits=httpx.Limits(max_connections=None))
        self.served, self.unserved = Counter(), Counter()
        """By web process and kind of request, and by web process."""
        self.errors = []

    def client(self, token):
        return SimpleNamespace(request=partial(self._request, token))

    def close(self):
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _request(self, token, method, path, headers=None, **options):
        headers = {"Host": PUBLIC_NAME, "Authorization": f"Bearer {token}", **(headers or {})}
        kind = "reads" if method == "GET" else "starts" if path == "/runs" else path.split("/")[3]
        with self._mutex:
            first, second = next(self._turns[kind])
        send = partial(self._pool.submit, self._send, kind, method, path, headers=headers, **options)
        tries = [send(web=first)]
        if not (wait(tries, _PATIENCE_SECONDS).done and tries[0].result()):
            with self._mutex:
                self.unserved[first] += 1
            tries.append(send(web=second))
        return next(filter(None, (each.result() for each in as_completed(tries))), httpx.Response(503))

    def _send(self, kind, method, path, *, web, **options):
        try:
            answer = self._http.request(method, f"{WEBS[web]}/api/v1{path}", **options)
        except httpx.TransportError:
            return None
        if answer.status_code == 503:
            return None
        with self._mutex:
            self.served[web, kind] += answer.is_success
            if answer.is_server_error:
                self.errors.append(f"{method} {path} ({answer.status_code} from {web})")
                return None
        return answer
