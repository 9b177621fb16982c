# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The cost of a packet on each path, with net_null and net_ring as the floor.

With IPOIB_RECORD=1 it also rewrites the counts that suite perf holds the driver to, and the tables
and the chart of doc/performance.rst.
"""

import json
import os
import re
import textwrap
from typing import Sequence

from harness import cost
from harness.bed import Bed, Site
from harness.paths import ROOT

PAGE = ROOT / "doc/performance.rst"
CHART = ROOT / "doc/img/performance.svg"
CHARTED = ["Plain", "IMIX", "Multicast", "Bridging 256 hosts", "IP and UDP checksums"]
COLOURS = {"vector": "#1b6ca8", "scalar": "#7fb2d9", "verbs": "#d98032"}


def row(name: str, *cells: str) -> str:
    return (f"{name:<30}" + "".join(f"{cell:>14}" for cell in cells)).rstrip() + "\n"


def table(title: str, cases: Sequence[cost.Case], costs: cost.Costs, targets: bool = False) -> str:
    def cell(case: cost.Case, path: str) -> str:
        return " + ".join(f"{costs[case.name, path, way]:.0f}" for way in case.directions)

    text = row(f"{title}, Rx + Tx", *cost.paths(), "target" * targets)
    for case in cases:
        text += row(case.name, *(cell(case, path) for path in cost.paths()),
                    " + ".join(map(str, case.targets)) if targets and case.targets else "")
    text += "".join(row(f"Plain on {floor}", cell(cost.PLAIN, floor)) for floor in cost.FLOORS)
    print(text, flush=True)
    return text


def chart(costs: cost.Costs) -> str:
    totals = {(name, path): costs[name, path, "rx"] + costs[name, path, "tx"]
              for name in CHARTED for path in cost.paths()}
    scale = 360 / max(totals.values())
    shapes = ['<text x="10" y="22" font-weight="bold">Instructions per packet, Rx + Tx</text>']
    y = 40
    for name in CHARTED:
        shapes.append(f'<text x="10" y="{y + 13}" font-weight="bold">{name}</text>')
        for path in cost.paths():
            width = round(scale * totals[name, path])
            shapes += [f'<text x="220" y="{y + 13}" text-anchor="end">{path}</text>',
                       f'<rect x="228" y="{y}" width="{width}" height="16" '
                       f'fill="{COLOURS[path]}"/>',
                       f'<text x="{234 + width}" y="{y + 13}">{totals[name, path]:.0f}</text>']
            y += 20
        y += 12
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{y}" '
                      'font-family="sans-serif" font-size="13">',
                      f'<rect width="640" height="{y}" fill="white"/>', *shapes, "</svg>\n"])


def record(counts: cost.Costs, report: str) -> None:
    ours = {cost.name_of(key): round(count, 1) for key, count in counts.items()
            if key[1] not in cost.FLOORS}
    cost.RECORDED.write_text(json.dumps({"compiler": cost.compiler(), "instructions": ours},
                                        indent=1) + "\n")
    CHART.write_text(chart(counts))
    PAGE.write_text(re.sub(r"(\$ devtools/bench.sh datapath\n)(   .*\n|\n)*",
                           lambda found: found[1] + textwrap.indent(report, "   ") + "\n",
                           PAGE.read_text(), count=1))


def main() -> None:
    counted, timed = [*cost.CASES, cost.FULL_SUBNET], [*cost.CASES, cost.COLD]
    print("Per packet, inside the burst functions.\n")
    with Site(hosts=1, partitions=cost.PARTITIONS) as site, Bed(site, quiet=True) as bed:
        counts = (cost.instructions(bed, counted, cost.paths())
                  | cost.instructions(bed, [cost.PLAIN], cost.FLOORS))
        report = [table("Instructions", counted, counts, targets=True),
                  table("TSC cycles", timed, cost.cycles(bed, timed, cost.paths())
                        | cost.cycles(bed, [cost.PLAIN], cost.FLOORS))]
    if os.environ.get("IPOIB_RECORD") == "1":
        record(counts, "\n".join(report))


if __name__ == "__main__":
    main()
