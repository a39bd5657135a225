"""The benchmark behind the README's figures, on a made-up file in the public data's format."""

import json
import re

import pytest

from benchmarks import production

CORE, GIB = 0.002, 0.0005  # in the file's units


@pytest.fixture
def data(tmp_path):
    """Four nodes of 6 cores. Each runs one pod of each of four services, and the first a single replica too."""
    replicas = {"a": 4, "b": 4, "c": 4, "d": 4, "single": 1}
    services = [
        {"Service": name, "RequestCPU": CORE, "RequestMem": GIB, "ContainerList": [f"{name}{i}" for i in range(count)]}
        for name, count in replicas.items()
    ]
    machines = [
        {
            "TotalCPU": 6 * CORE,
            "TotalMem": 24 * GIB,
            "InitialDeployingContainers": [f"{name}{i}" for name, count in replicas.items() if i < count],
        }
        for i in range(4)
    ]
    path = tmp_path / "M3.json"
    path.write_text(json.dumps({"ServiceList": services, "MachineList": machines, "TrafficList": []}))
    return str(path)


def figures(capsys, *arguments):
    production.main(arguments)
    rows = (re.split(r"\s{2,}", line.strip()) for line in capsys.readouterr().out.splitlines())
    return {name: values for name, *values in rows}


def test_the_night_packs_nine_pods_on_two_nodes(capsys, data):
    found = figures(capsys, data, "night")
    assert found["nodes before and after, and the fewest possible"] == ["4", "2", "2"]
    assert found["their cores, and those requested"] == ["24", "12", "9"]
    assert found["USD an hour before and after, and the least possible"] == ["1.17", "0.58", "0.44"]


def test_the_upgrade_empties_its_node(capsys, data):
    assert figures(capsys, data, "upgrade")["pods on the 1 nodes, before and after"][1] == "0"


def test_the_day_follows_the_load_with_no_outage(capsys, data):
    found = figures(capsys, data, "day-hints")
    nodes_and_fewest = [found[step][:2] for step in ("from 00:00, at 50%", "from 07:00, at 100%")]
    assert nodes_and_fewest == [["2", "2"], ["3", "3"]]
    assert found["outages, and pods left Pending"] == ["0", "0"]


def test_another_file_is_a_clear_error(capsys, tmp_path):
    (tmp_path / "other.json").write_text("{}")
    with pytest.raises(SystemExit):
        production.main([str(tmp_path / "other.json")])
    assert "other.json cannot be read as the data set's M3.json: KeyError: 'ServiceList'" in capsys.readouterr().err
