"""Driving the product from outside, as its users do."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import psutil

from rnnm_dagster.warehouse.results import read_results

RNNM = (sys.executable, "-m", "rnnm_dagster")
PARTITIONS = 50
CHAIN = (
    "raw_campaigns", "encoded_covariates", "matching_scores", "projection_att", "median_att",
    "discrepancy", "bias_posterior", "effect_draws", "corrected_lift", "results", "report",
)  # fmt: skip


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def eventually(condition, what, seconds=420):
    """The limit only stops a hang. It is far above what a busy machine needs."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(1)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def webhook():
    """Stands in for a chat tool. It answers with its `refusals` first, where None is no answer at all."""
    hook = SimpleNamespace(delivered=[], refusals=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            text = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"]
            if not hook.refusals:
                hook.delivered.append(text)
                self.answer(200)
            elif status := hook.refusals.pop(0):
                self.answer(status)
            else:
                self.rfile.read()

        def do_GET(self):
            self.answer(200)

        def answer(self, status):
            self.send_response(status)
            self.send_header("Location", "/sign-in")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        hook.url = f"http://127.0.0.1:{server.server_port}/hook"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield hook
        finally:
            server.shutdown()


def alive(processes):
    def running(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return list(filter(running, processes))


@dataclass
class Server:
    process: subprocess.Popen
    url: str

    def family(self):
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def ask(self, query):
        body = json.dumps({"query": query}).encode()
        request = urllib.request.Request(f"{self.url}/graphql", body, {"Content-Type": "application/json"})
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=120) as response:
            return json.load(response)["data"]

    def assets(self):
        """By name, or nothing until the server is up."""
        assert self.process.poll() is None, "The server stopped."
        fields = """assetKey { path } dependencyKeys { path } partitionKeys
            assetMaterializations(limit: 200) { partition }"""
        with suppress(OSError):
            return {
                node["assetKey"]["path"][-1]: node
                for node in self.ask(f"{{ assetNodes {{ {fields} }} }}")["assetNodes"]
            }

    def runs(self, *statuses):
        """Oldest first."""
        runs = self.ask("{ runsOrError { ... on Runs { results { id status tags { key value } } } } }")
        return [
            run for run in runs["runsOrError"]["results"][::-1] if not statuses or run["status"] in statuses
        ]

    def ended_backfills(self):
        """The id and status of each."""
        answer = self.ask(
            "{ partitionBackfillsOrError { ... on PartitionBackfills { results { id status } } } }"
        )
        backfills = answer["partitionBackfillsOrError"]["results"]
        return {(one["id"], one["status"]) for one in backfills if one["status"].startswith("COMPLETED")}

    def assert_all_materialised(self, home):
        assets = self.assets()
        assert set(CHAIN) <= set(assets)
        assert [name for name, asset in assets.items() if not asset["assetMaterializations"]] == []
        # From the events, since a partition's status would change if the next tick had already begun.
        filled = {event["partition"] for event in assets["projection_att"]["assetMaterializations"]}
        assert filled == set(assets["projection_att"]["partitionKeys"])
        assert len(filled) == PARTITIONS
        tables = read_results(home)
        assert set(tables["projection_att"].groupby(["campaign", "outcome"]).size()) == {PARTITIONS}
        assert tables["corrected_lift"]["lift"].notna().sum() == 2 * len(tables["campaign_status"])
        assert home.report.exists()


@contextmanager
def serving(*command, **options):
    """Start a command that takes --port, and wait for its assets. None of its processes is left after."""
    port = free_port()
    arguments = [*map(str, command), "--port", str(port)]
    process = subprocess.Popen(arguments, stdin=subprocess.DEVNULL, start_new_session=True, **options)
    server = Server(process, f"http://127.0.0.1:{port}")
    try:
        eventually(server.assets, "the assets to load")
        yield server
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
