"""Breaks down delivery latency on `serve` by stage, and compares the total with the baseline server."""

import asyncio
import json
import statistics
import sys
from bisect import bisect_left
from collections import defaultdict
from itertools import pairwise

from tests.benchmarks import load_generator
from tests.benchmarks.hubs import create_target, print_header, print_row, run_hub
from tests.support.hub import Hub
from tests.support.tools import ROOT

ROUNDS = 8
HOP_OPTIONS = {
    "REST": {"mcp": False, "listeners": 1, "count": 40},
    "MCP": {"mcp": True, "listeners": 1, "count": 40},
    "MCP to 50": {"mcp": True, "listeners": 50, "count": 10},
}
# Maps each stage to the timestamp that ends it.
STAGES = {
    "The client sends, and the hub wakes": "request",
    "HTTP, and the MCP SDK": "queued",
    "The writer wakes and begins": "view",
    "The view: credentials, validation, rules and statements": "viewed",
    "The durable commit": "committed",
    "The replies are written and read": None,
}


class InstrumentedHub(Hub):
    def build_command(self):
        return [
            sys.executable,
            ROOT / "tests/benchmarks/instrumented_server.py",
            self.directory / "marks",
            "--port",
            str(self.port),
        ]


class BaselineServer(Hub):
    def build_command(self):
        return [sys.executable, ROOT / "tests/benchmarks/baseline_server.py", self.directory / "synced", str(self.port)]


def get_stage_medians(spans, timestamps):
    """Return each stage's median milliseconds. `spans` and `timestamps` come from the same monotonic clock."""
    durations = defaultdict(list)
    for start, end in spans:
        times = [start]
        for event in STAGES.values():
            times.append(timestamps[event][bisect_left(timestamps[event], times[-1])] if event else end)
        for stage, (before, after) in zip(STAGES, pairwise(times), strict=True):
            durations[stage].append((after - before) * 1000)
    return {stage: statistics.median(times) for stage, times in durations.items()}


def main():
    with run_hub(InstrumentedHub) as hub, run_hub(BaselineServer) as baseline:
        hub_target, baseline_target = create_target(hub), load_generator.Target(baseline.url, "none", 0)
        spans, baseline_latencies = defaultdict(list), defaultdict(list)
        for name, options in [*HOP_OPTIONS.items()] * ROUNDS:
            spans[name] += asyncio.run(load_generator.measure_delivery_spans(hub_target, **options))
            baseline_latencies[name] += asyncio.run(load_generator.measure_latencies(baseline_target, **options))
        hub.process.terminate()
        hub.process.wait()
        timestamps = json.loads((hub.directory / "marks").read_text())
    columns = [get_stage_medians(hop_spans, timestamps) for hop_spans in spans.values()]
    print_header("Stage, ms", *HOP_OPTIONS)
    for stage in STAGES:
        print_row(stage, *(f"{column[stage]:.2f}" for column in columns))
    print_row("In all", *(f"{sum(column.values()):.2f}" for column in columns))
    print_row("An empty server, in all", *(f"{statistics.median(times):.2f}" for times in baseline_latencies.values()))


if __name__ == "__main__":
    main()
