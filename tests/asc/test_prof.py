import csv
import json
from pathlib import Path

import pytest

from opkit import cli, compat
from opkit.sim import export

SCRIPT = """
import sys
import asc.lib.runtime
from opkit import tiling
from tests.asc.kernels import run_add

for length in sys.argv[1:]:
    print("cycles", run_add(tiling.balanced(int(length), "float16", 2, tile=512)).cycles)
sys.exit(0)
"""


@pytest.fixture(autouse=True)
def script():
    Path("脚本.py").write_text(SCRIPT)
    yield
    compat.uninstall()


def table(name):
    with open(Path("prof", name), newline="") as file:
        return list(csv.DictReader(file))


def test_the_three_files_agree(capsys):
    assert cli.main(["prof", "脚本.py", "4096", "100"]) == 0
    cycles = int(capsys.readouterr().out.split()[1])
    first, second = table("op_summary.csv")
    assert (first["Op Name"], first["Block Num"]) == ("add", "2")
    assert (first["Input Shapes"], first["Output Data Types"]) == ('"4096;4096"', "FLOAT16")
    assert float(first["Task Duration(us)"]) == pytest.approx(cycles / 1850, abs=1e-5)
    assert second["Task Start Time(us)"] == first["Task Duration(us)"]

    cores = table("PipeUtilization.csv")
    assert [row["block_id"] for row in cores] == ["0", "1", "0", "1"]
    trace = json.loads(Path("prof/trace.json").read_text())
    events = [e for e in trace["traceEvents"] if e["pid"] == "core1" and e["args"]["task"] == 0]
    reads = [e for e in events if e["tid"] == "MTE2" and e["name"] == "data_move"]
    assert len(reads) == 2 * 4
    assert "data_copy" in reads[0]["args"]["detail"]
    busy = sum(event["dur"] for event in reads)
    assert float(cores[1]["aiv_mte2_time(us)"]) == pytest.approx(busy, abs=1e-5)
    assert not trace["otherData"]["truncated"]


def test_a_cut_trace_says_so(capsys, monkeypatch):
    monkeypatch.setattr(export, "MAX_TRACE_EVENTS", 10)
    assert cli.main(["prof", "--soc", "Ascend310", "脚本.py", "4096", "100"]) == 0
    trace = json.loads(Path("prof/trace.json").read_text())
    assert (len(trace["traceEvents"]), trace["otherData"]["truncated"]) == (10, True)
    assert "was cut" in capsys.readouterr().out
    assert float(table("op_summary.csv")[1]["aic_vec_ratio"]) > 0


@pytest.mark.parametrize(("name", "words"), [("脚本.py", "no kernel"), ("lost.py", "lost.py")])
def test_nothing_to_profile(capsys, name, words):
    assert cli.main(["prof", name]) == 2
    assert words in capsys.readouterr().err
