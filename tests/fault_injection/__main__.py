"""Runs the fault drill, and exits with 1 if it finds a violation or a leak."""

import argparse
import asyncio
import logging
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.fault_injection.agents import CLIENT_KINDS
from tests.fault_injection.checker import VIOLATIONS
from tests.fault_injection.cluster import ResourceUsage, start_cluster
from tests.fault_injection.drill import logger, run_drill
from tests.fault_injection.work_checker import WORK_VIOLATIONS

parser = argparse.ArgumentParser("python -m tests.fault_injection", description=__doc__)
parser.add_argument("--messages", type=int, default=100_000)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--clients", nargs="+", choices=CLIENT_KINDS, default=CLIENT_KINDS)
options = parser.parse_args()
logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%X")
logger.setLevel(logging.INFO)

output_directory = Path(tempfile.mkdtemp(prefix="caucus-drill-"))
with start_cluster(output_directory) as running_cluster:
    logger.info("The hub's log is %s. It is kept if the drill fails.", running_cluster.hub.log)
    report = asyncio.run(run_drill(running_cluster, options.messages, options.seed, options.clients))

violation_counts = Counter(kind for kind, _ in report.violations)
usage_rows = zip(ResourceUsage._fields, report.initial_usage, report.final_usage, strict=True)
rows = [
    ("seconds", f"{report.seconds:,.0f}"),
    *((name, f"{count:,}") for name, count in sorted(report.counts.items())),
    *((kind, f"{violation_counts[kind]:,}") for kind in VIOLATIONS + WORK_VIOLATIONS),
    *((name, f"{initial} -> {final}") for name, initial, final in usage_rows),
]
print(*(f"{name:<32}{value:>12}" for name, value in rows), sep="\n")
if report.violations or report.leaks:
    sys.exit("\n".join([*(f"{kind}: {detail}" for kind, detail in report.violations[:20]), *report.leaks]))
shutil.rmtree(output_directory)
