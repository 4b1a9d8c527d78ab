"""Whole lives of operators, from `opkit new` to a call in another process."""

import hashlib
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from opkit import chips, ops
from opkit.cli import main
from opkit.errors import OpkitError
from opkit.ops.packaging import MANIFEST

ARCHIVE = "p/build_out/custom_opp_customize_1.0.0.zip"
X = np.linspace(0.5, 3, 1029).astype(np.float16)


def opkit(line):
    return main(line.split())


def files_under(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def through_tests_and_install(options, soc="Ascend910B1"):
    assert opkit(f"new --sample -out p {options}") == 0
    assert opkit(f"ut p --soc {soc}") == 0
    assert Path("out/coverage/index.html").is_file()
    [cases] = Path("p").rglob("*_case.json")
    assert opkit(f"st run -i {cases} -soc {soc} -out st") == 0
    [report] = Path("st").glob("*/st_report.json")
    assert all(entry["compared"] for entry in json.loads(report.read_text())["report_list"])
    assert opkit("package p") == 0
    assert opkit(f"install {ARCHIVE}") == 0
    np.save("x.npy", X)


@pytest.mark.parametrize("soc", ["Ascend310", "Ascend910B1"])
def test_square_as_a_primitive(soc):
    through_tests_and_install("-f ms", soc)
    assert opkit("st create -i p/mindspore/impl/square_impl.py --shape 3,5") == 0
    [created] = Path().glob("Square_case_*.json")
    assert json.loads(created.read_text())[0]["st_mode"] == "ms_python_train"
    assert opkit(f"st run -i {created} -soc {soc} --impl p") == 0
    assert opkit("gradcheck p/op_proto/square.py") == 0
    proto = Path("p/op_proto/square.py")
    proto.write_text(proto.read_text().replace("2 * x", "3 * x"))
    assert opkit("gradcheck p/op_proto/square.py") == 1


@pytest.mark.parametrize("soc", ["Ascend310", "Ascend910B1"])
def test_sinh_from_its_ini_to_a_model(soc, capsys):
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT16, [X.size]) for n in "xy")
    node = helper.make_node("Sinh", ["x"], ["y"], "wave", domain="lab")
    graph = helper.make_graph([node], "net", [x], [y])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("lab", 1)]), "net.onnx")
    assert opkit("model net.onnx") == 1
    assert "no kernel: wave (lab::Sinh)" in capsys.readouterr().out
    through_tests_and_install(f"-c ai_core-{soc}", soc)
    [ini] = Path("p").rglob("sinh.ini")
    assert opkit(f"st create -i {ini} -m net.onnx") == 0
    [created] = Path().glob("Sinh_case_*.json")
    assert json.loads(created.read_text())[0]["input_desc"][0]["shape"] == [X.size]
    assert opkit(f"model net.onnx -soc {soc} x=x.npy -out y.npz") == 0
    np.testing.assert_allclose(np.load("y.npz")["y"], np.sinh(X.astype(float)), rtol=3e-3)


def test_tik_with_an_attribute():
    through_tests_and_install("-lan tik", "Ascend310")
    assert opkit("call Scale x.npy --attr factor=0.5 -out y.npz") == 0
    np.testing.assert_array_equal(np.load("y.npz")["y"], X / 2)


def test_dynamic_shape_add_is_called_from_another_process():
    through_tests_and_install("-lan asc")
    os.rename("p", "moved")
    script = """
import numpy as np
from opkit import ops
digests = set()
for length in (1, 1029, 250_001):
    x = np.arange(length, dtype="float32")
    assert (ops.call("AddCustom", x, x[::-1]) == length - 1).all()
    digests.add(ops.find("AddCustom").run(x, x).kernel.sha256)
print(len(digests))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.returncode) == ("1\n", 0), done.stderr


def test_a_projects_unit_tests_run_under_pytest():
    ops.new_project(out="p", sample=True)
    ops.new_project("Unwritten", "p")
    command = [sys.executable, "-m", "pytest", "-q", "--soc", "Ascend310"]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, cwd="p", capture_output=True, text=True, env=environment)
    assert "6 failed, 3 passed" in done.stdout
    assert "write unwritten_compute" in done.stdout


@pytest.mark.parametrize("language", ["dsl", "tik", "asc"])
def test_an_empty_project_fails_its_tests_without_a_crash(language):
    assert opkit(f"new AbcDef -lan {language}") == 0
    assert opkit("ut abc_def --no-coverage") == 1
    assert opkit("st run -i abc_def/testcases/st/abc_def/AbcDef_case.json -soc Ascend310") == 1


def test_an_operator_may_have_the_name_of_a_python_built_in():
    assert opkit("new Max --sample -lan asc") == 0
    [cases] = Path("max").rglob("*_case.json")
    assert opkit(f"st run -i {cases} --impl max/op_kernel/max.py") == 0


def test_an_ini_without_a_kernel_stops_only_its_own_operator(capsys):
    ops.new_project(out="p", sample=True)
    ops.new_project("Assign", "p")
    Path("p/tbe/impl/assign.py").unlink()
    np.save("x.npy", X)
    assert opkit("call Sinh --load p x.npy") == 0
    cases = "p/testcases/st/assign/Assign_case.json"
    for line in ("call Assign x.npy --load p", f"st run -i {cases}", "package p"):
        assert opkit(line) == 2
        assert "tbe/impl/assign.py" in capsys.readouterr().err


def test_an_installed_operator_follows_the_chip():
    ops.new_project(out="p", sample=True, soc="Ascend310")
    [ini] = Path("p").rglob("sinh.ini")
    (other := ini.parents[1] / "ascend910b").mkdir()
    (other / ini.name).write_text(ini.read_text().replace("float16", "float"))
    ops.install(ops.package("p"))
    for soc, dtype in (("Ascend310", "float16"), ("Ascend910B1", "float32")):
        with chips.using(soc):
            assert ops.find("Sinh").inputs[0].dtypes == (dtype,)


def test_new_never_overwrites():
    assert opkit("new AbcDef") == 0
    Path("abc_def/tbe/impl/abc_def.py").write_text("# mine")
    Path("abc_def/README.md").write_text("mine")
    before = files_under("abc_def")
    assert opkit("new AbcDef -c ai_core-ascend310") == 2
    assert files_under("abc_def") == before
    assert opkit("new Other -out abc_def") == 0
    assert before.items() < files_under("abc_def").items()


@pytest.fixture
def archive():
    return ops.package(ops.new_project(out="p", sample=True))


def rewritten(archive, files=(), listed=True, **fields):
    """A copy of the archive with more files, or another manifest."""
    with zipfile.ZipFile(archive) as original:
        contents = {name: original.read(name) for name in original.namelist()}
    manifest = json.loads(contents[MANIFEST]) | fields
    for name in files:
        contents[name] = b"changed"
        if listed:
            manifest["files"][name] = hashlib.sha256(b"changed").hexdigest()
    with zipfile.ZipFile("changed.zip", "w") as copy:
        for name, data in (contents | {MANIFEST: json.dumps(manifest)}).items():
            copy.writestr(name, data)
    return "changed.zip"


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"files": ["../../../outside"]}, "would not stay inside"),
        ({"files": ["a/../../outside"]}, "would not stay inside"),
        ({"files": ["..\\outside"]}, "would not stay inside"),
        ({"files": ["C:outside"]}, "would not stay inside"),
        ({"files": ["../outside"], "listed": False}, "disagree"),
        ({"files": ["op_proto/sinh.py"], "listed": False}, "checksum"),
        ({"vendor": "../outside"}, "cannot be a vendor"),
        ({"format": 2}, "Update opkit"),
    ],
)
def test_a_bad_package_changes_nothing(archive, change, cause):
    ops.install(archive)
    changed = rewritten(archive, **change)
    before = files_under(".")
    with pytest.raises(OpkitError, match=f"changed.zip.*{cause}"):
        ops.install(changed)
    assert files_under(".") == before


def test_an_absolute_path_in_a_package_is_refused(archive, tmp_path):
    with pytest.raises(OpkitError, match="would not stay inside"):
        ops.install(rewritten(archive, [str(tmp_path / "outside")]))


@pytest.mark.parametrize("failing_move", [1, 2, 3])
def test_an_interrupted_install_keeps_the_old_version(archive, monkeypatch, failing_move):
    ops.install(archive)
    before, moves, replace = files_under("opp"), [], os.replace

    def flaky(source, destination):
        moves.append(source)
        if len(moves) == failing_move:
            raise OSError("the disk is full")
        replace(source, destination)

    monkeypatch.setattr(os, "replace", flaky)
    assert opkit(f"install {rewritten(archive, ['extra.txt'])}") == 2
    assert files_under("opp") == before


def test_the_latest_package_wins_and_other_folders_are_left_alone(archive):
    assert archive.read_bytes() == ops.package("p", "again").read_bytes()
    ops.install(archive)
    first = ops.call("Sinh", X)
    impl = Path("p/tbe/impl/sinh.py")
    impl.write_text(impl.read_text().replace("0.5", "1.0"))
    for vendor in ("customize", "second"):
        ops.install(ops.package("p", vendor=vendor, version="2.0"))
        np.testing.assert_array_equal(ops.call("Sinh", X), first * 2)
    assert Path("opp/vendors/config.ini").read_text() == "load_priority=second,customize\n"
    Path("opp/vendors/real").mkdir()
    with pytest.raises(OpkitError, match="not installed by opkit"):
        ops.install(ops.package("p", vendor="real"))


def test_what_cannot_be_packed_or_installed(archive, capsys):
    Path("p/tbe/impl/sinh.py").write_text("\ndef sinh(:")
    assert opkit("package p") == 2
    assert "line 2" in capsys.readouterr().err
    assert opkit("package .") == opkit("install p/README.md") == opkit("model p/README.md") == 2
