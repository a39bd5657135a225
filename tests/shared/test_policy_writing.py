"""A policy that is written out reads back as it was."""

import json
from pathlib import Path

import pytest
import yaml

from unseat.policy.load import parse_document
from unseat.policy.write import as_mapping

EXAMPLES = [each.read_text() for each in sorted((Path(__file__).parents[2] / "examples").glob("*.yaml"))]
UNUSUAL = """
apiVersion: descheduler/v1alpha2
nodeSelector: "zone in (a,b),!spot,cores>3,tier!=db"
maxNoOfPodsToEvictTotal: 0
profiles:
  - name: "22:00"
    pluginConfig:
      - {name: DefaultEvictor, args: {minPodAge: 1h2m3.5s, labelSelector: {matchLabels: {a: "no", b: ""}}}}
      - {name: PodLifeTime, args: {maxPodLifeTimeSeconds: 1e3}}
      - {name: ConsolidateNodes, args: {minSavingsPerEviction: 0.00001, spot: never}}
    plugins: {deschedule: {enabled: [PodLifeTime]}, balance: {enabled: [ConsolidateNodes]}}
unseat:
  settle: 0.00002s
  maxUnavailablePerWorkload: 2
  packingHeadroom: 10%
  schedulerScoring: {default-scheduler: MostAllocated}
  brakes: {cordonedNodes: 100%}
  prices: {currency: EUR, perCoreHour: 0.02}
  pools: [{minNodes: 0}, {nodeSelector: pool=a, pricePerHour: 0.384}]
  profiles: {"22:00": {windows: [{cron: "0 22 * * *", duration: 8h, timeZone: Europe/Berlin}]}}
"""


@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
def test_what_is_written_reads_back_equal(dump):
    sources = [UNUSUAL, *(text for text in EXAMPLES if "kind: DeschedulerPolicy" in text)]
    assert len(sources) > 5
    for source in sources:
        document = parse_document(source, "given", pytest.fail)
        assert parse_document(dump(as_mapping(document)), "written", pytest.fail) == document
