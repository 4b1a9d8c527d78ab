import json
from pathlib import Path

import openpyxl
import pytest

from opkit import ops
from opkit.cli import main
from opkit.errors import OpkitError
from opkit.ops import names

INI = """[LeakyPad]
input0.name=x
input0.dtype=float16,float
input0.format=ND,ND
input0.paramType=required
input1.name=bias
input1.dtype=int32,int32
input1.format=ND,ND
input1.paramType=optional
attr.list=slope, pads
attr_slope.type=float
attr_slope.paramType=optional
attr_slope.defaultValue=0.25
attr_pads.type=listInt
attr_pads.paramType=required
output0.name=y
output0.dtype=float16,float
output0.format=ND,ND
output0.paramType=required
"""
HEADER = """// REG_OP(InAComment)
namespace ge {
REG_OP(LeakyPad)
    .INPUT(x, TensorType({DT_FLOAT16, /* and */ DT_FLOAT}))  // the data, (in ND
    .OPTIONAL_INPUT(bias, TensorType({DT_INT32}))
    .OUTPUT(y, TensorType({DT_FLOAT16, DT_FLOAT}))
    .ATTR(slope, Float, 0.25f)
    .REQUIRED_ATTR(pads, ListInt)
    .OP_END_FACTORY_REG(LeakyPad)
}"""
HOST = """class LeakyPad : public OpDef {
public:
    explicit LeakyPad(const char* name) : OpDef(name) {
        this->Input("x").ParamType(REQUIRED).DataType({ge::DT_FLOAT16, ge::DT_FLOAT})
            .Format({ge::FORMAT_ND, ge::FORMAT_ND});
        this->Input("bias").ParamType(OPTIONAL).DataType({ge::DT_INT32, ge::DT_INT32});
        this->Output("y").ParamType(REQUIRED).DataType({ge::DT_FLOAT16, ge::DT_FLOAT});
        this->Attr("slope").AttrType(OPTIONAL).Float(0.25);
        this->Attr("pads").AttrType(REQUIRED).ListInt();
    }
};"""
IR = json.dumps([{
    "op": "LeakyPad",
    "input_desc": [
        {"name": "x", "format": ["ND"], "type": ["fp16", "float"]},
        {"name": "bias", "param_type": "optional", "format": ["ND"], "type": ["int32"]},
    ],
    "output_desc": [{"name": "y", "format": ["ND", "ND"], "type": ["half", "fp32"]}],
    "attr": [
        {"name": "slope", "param_type": "optional", "type": "float", "default_value": 0.25},
        {"name": "pads", "type": "list_int"},
    ],
}], indent=1)  # fmt: skip
PYTHON = """from mindspore.ops import DataType, TBERegOp, op_info_register
info = (TBERegOp("LeakyPad").fusion_type("OPAQUE").kernel_name("leaky_pad")
    .attr("slope", "optional", "float", "all", "0.25").attr("pads", "required", "listInt", "all")
    .input(0, "x", False, "required", "all").input(1, "bias", False, "optional", "all")
    .output(0, "y", False, "required", "all")
    .dtype_format(DataType.F16_Default, DataType.I32_Default, DataType.F16_Default)
    .dtype_format(DataType.F32_Default, DataType.I32_Default, DataType.F32_Default).get_op_info())
@op_info_register(info)
def stub(): pass
"""
FILES = {"a.ini": INI, "a.h": HEADER, "a.cpp": HOST, "a.json": IR, "a.py": PYTHON}
SHEET = [
    ["Operators"],
    "Op Classify Name Type TypeRange Required Doc Attr_Default_value Format".split(),  # noqa: SIM905
    ["The type", "One of INPUT, OUTPUT, ATTR", "Its name", "tensor or int", "The dtypes"],
    ["LeakyPad", "INPUT", "x", "tensor", "fp16, fp32", True, "", None, "ND"],
    [],
    [None, "input", "bias", "tensor", "int32", "FALSE", "", None, "ND"],
    [None, "OUTPUT", "y", "tensor", "fp16,fp32", True, "", None, "ND"],
    [None, "ATTR", "slope", "float", None, False, "", 0.25],
    [None, "REQUIRED_ATTR", "pads", "ListInt", None, True],
]  # fmt: skip


def read(name, text, **kwargs):
    Path(name).write_bytes(text.encode())
    return ops.read_operator(name, **kwargs)


def workbook(rows, title="Op"):
    book = openpyxl.Workbook()
    book.active.title = title
    for row in rows:
        book.active.append(row)
    book.save("a.xlsx")
    return "a.xlsx"


def dtypes(op):
    return [[dtype for dtype, _ in row] for row in op.combinations]


def assert_is_leaky_pad(op):
    assert (op.type, op.function) == ("LeakyPad", "leaky_pad")
    kinds = [(port.name, port.kind) for port in op.ports]
    assert kinds == [("x", "required"), ("bias", "optional"), ("y", "required")]
    assert dtypes(op) == [["float16", "int32", "float16"], ["float32", "int32", "float32"]]
    assert op.attrs == [ops.Attr("slope", "float", 0.25), ops.Attr("pads", "list_int")]


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("bom, newline", [("", "\n"), ("\ufeff", "\r\n"), ("", "\n\n")])
def test_every_format_gives_the_same_definition(name, bom, newline):
    from opkit import compat

    compat.install()
    assert_is_leaky_pad(read(name, bom + FILES[name].replace("\n", newline)))


def test_excel_sheet():
    assert_is_leaky_pad(ops.read_operator(workbook(SHEET)))


def test_excel_sets_of_dtypes_and_formats_are_crossed():
    rows = [
        *SHEET[:3],
        ["Pick", "INPUT", "x", "tensor", "fp16,fp32,int8", True, "", None, "NCHW,NHWC"],
        [None, "OUTPUT", "y", "tensor", "fp16,fp32,int8", True, "", None, "NCHW,NHWC"],
    ]
    wanted = [[(d, f)] * 2 for f in ("NCHW", "NHWC") for d in ("float16", "float32", "int8")]
    assert ops.read_operator(workbook(rows)).combinations == wanted


def test_letter_case_indentation_and_comments_do_not_matter():
    typed = INI.replace("paramType=optional", "PARAMTYPE = Optional  # yes").replace("ND", "nd")
    assert_is_leaky_pad(read("A.INI", "; mine\n" + typed.replace("\nin", "\n  in")))
    assert_is_leaky_pad(read("a.json", IR.replace('"type"', '"Type"').replace("fp16", "FP16")))


def test_ini_with_empty_tensor_names():
    op = read("a.ini", INI.replace("name=x", "name=").replace("name=y", "name="))
    assert [port.name for port in op.ports] == ["input0", "bias", "output0"]


def test_tensorflow_text():
    op = read("a.txt", '''REGISTER_OP("GatherAll")
        .Input("values: N * T")
        .Input("indices: Tindex")
        .Output("y: T")
        .Attr("T: {half, float}")
        .Attr("Tindex: {int32, int64} = DT_INT32")
        .Attr("N: int >= 1")
        .Attr("epsilon: float = 0.001")
        .Attr("padding: {'SAME', 'VALID'} = 'SAME'")
        .Attr("strides: list(int) >= 2 = [1, 2]")
        .Attr("exact: bool = true")
        .SetShapeFn([](InferenceContext* c) { return f(c, "x"); })
        .Doc(R"doc(It's "odd" (really.)doc");''')  # fmt: skip
    assert op.inputs[0].kind == "dynamic"
    assert dtypes(op) == [[t, i, t] for t in ("float16", "float32") for i in ("int32", "int64")]
    defaults = {attr.name: attr.default for attr in op.attrs}
    assert defaults == {"epsilon": 0.001, "padding": "SAME", "strides": [1, 2], "exact": True}


def test_mindspore_json_joins_dtype_and_layout():
    tensor = {"name": "x", "type": ["F16_5HD", "I8_Default", "F32_FracNZ"]}
    op = read("a.json", json.dumps([{"op": "A", "output_desc": [tensor]}]))
    assert op.combinations == [
        [("float16", "NC1HWC0")],
        [("int8", "ND")],
        [("float32", "FRACTAL_NZ")],
    ]


@pytest.mark.parametrize(
    "name, text, cause",
    [
        ("a.ini", INI.replace("=float16,float\n", "=flaot16,float\n"), "input0.*flaot16.*float16"),
        ("a.ini", INI.replace("int32,int32", "int32,int32,int8"), "lists 2 dtypes.*3 entries"),
        ("a.ini", INI.replace("input1", "input2"), "input1 is missing"),
        ("a.ini", INI.replace("input0.dtype", "input0.dtpye"), "input0.dtpye.*dtype"),
        ("a.ini", INI + "what is this\n", "line 20"),
        ("a.ini", INI + "input0.name=z\n", "line 20.*already exists"),
        ("a.ini", INI.replace("0.25", "steep"), "slope.*'steep'.*float"),
        ("a.ini", "[R]\nopInfo.engine=DNN_VM_AICPU\n", "AI CPU"),
        ("a.ini", "", "defines no operator"),
        ("a.h", HEADER.replace(".OUTPUT", ".OUTPTU"), "line 6.*OUTPTU"),
        ("a.h", HEADER.replace(".OUTPUT", "OUTPUT"), "line 5.*full stop"),
        ("a.h", HEADER.replace("REG(LeakyPad)", "REG(Other)"), "line 3.*OP_END_FACTORY_REG"),
        ("a.json", IR.replace('"op"', "op"), "line 3, column 3"),
        ("a.json", IR.replace('"name": "y"', '"name": 3'), r"output_desc\[0\].name"),
        ("a.json", IR.replace("LeakyPad", "../x"), "cannot be an operator type"),
        ("a.txt", 'REGISTER_OP("A").Input("x float")', "line 1.*name: type"),
        ("a.xlsx", "text", "not an .xlsx"),
        ("a.xls", "text", "Save the workbook as .xlsx"),
        ("a.py", "\nimport no_such_module", "no_such_module.*line 2"),
    ],
    ids=lambda value: value[:12],
)
def test_a_malformed_file_gets_file_place_and_cause(name, text, cause, capsys):
    with pytest.raises(OpkitError, match=f"{name}.*{cause}"):
        read(name, text)
    assert main(["new", "-i", name]) == 2
    assert name in capsys.readouterr().err


def test_a_bad_sheet_names_its_row():
    with pytest.raises(OpkitError, match=r"row 5.*SIDEWAYS"):
        ops.read_operator(workbook([*SHEET[:4], [None, "SIDEWAYS", "z", "tensor", "fp16"]]))
    with pytest.raises(OpkitError, match="no sheet named Op"):
        ops.read_operator(workbook(SHEET, "Sheet1"))


def test_choosing_among_several_operators():
    text = INI + INI.replace("LeakyPad", "Second")
    assert read("a.ini", text, op_type="Second").type == "Second"
    with pytest.raises(OpkitError, match="LeakyPad, Second"):
        read("a.ini", text)


@pytest.mark.parametrize(
    "op_type, snake", [("AbcDef", "abc_def"), ("Conv2D", "conv2_d"), ("ABCDef", "abc_def")]
)
def test_snake_case(op_type, snake):
    assert names.snake_case(op_type) == snake


@pytest.mark.parametrize("language", ["dsl", "tik", "asc"])
@pytest.mark.parametrize("name", ["a.ini", "a.json"])
def test_a_new_project_keeps_the_definition(name, language):
    Path(name).write_text(FILES[name])
    [op] = ops.load(ops.new_project(source=name, language=language))
    assert_is_leaky_pad(op)


@pytest.mark.parametrize("options", [{}, {"language": "asc"}, {"mindspore": True}])
def test_awkward_names_and_text_stay_text_in_a_project(options):
    text = 'it\'s "a" # ; \\\n{{ 1 }} */'
    attrs = [ops.Attr("lambda", "string"), ops.Attr("label", "string", "x")]
    attrs[1].default = text
    ports = [ops.Port("in", "float16", "ND")]
    [op] = ops.load(ops.new_project(source=ops.Operator("Odd", ports, ports, attrs), **options))
    assert [(attr.name, attr.default) for attr in op.attrs] == [("lambda", None), ("label", text)]
