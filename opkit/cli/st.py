"""`opkit st create` and `opkit st run`, with msopst's flags."""

import argparse
from typing import Any


def numbers(text: str) -> list[float]:
    return [float(item) for item in text.strip(" []()").replace(",", " ").split()]


def shape(text: str) -> list[int]:
    return [int(item) for item in text.strip(" []()").replace(",", " ").split()]


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("st", help="create or run system test cases")
    steps = parser.add_subparsers(required=True, metavar="STEP")

    create = steps.add_parser("create", help="start a case file from a definition")
    create.add_argument(
        "-i", "--input", required=True, help="an .ini, .py, .cpp or other definition"
    )
    create.add_argument("-out", "--output", default=".", help="the folder to write to")
    create.add_argument("-m", "--model", help="an ONNX model whose nodes give the shapes")
    create.add_argument("-q", "--quiet", action="store_true", help="accepted; opkit never asks")
    create.add_argument("--shape", type=shape, default=(), help="for every tensor, such as 8,2048")
    create.set_defaults(command=_create)

    run = steps.add_parser("run", help="run a case file")
    run.add_argument("-i", "--input", required=True, help="the case file")
    run.add_argument("-soc", "--soc_version", "--soc", help="the chip (default Ascend910B1)")
    run.add_argument("-out", "--output", default=".", help="the folder to write to")
    run.add_argument("-c", "--case_name", default="all", help="names, separated by commas")
    run.add_argument("-d", "--device_id", help="accepted; there is one simulator")
    run.add_argument("-conf", "--config_file", help="accepted; its settings are for a real toolkit")
    run.add_argument("-err_thr", "--error_threshold", type=numbers, help='such as "[0.01, 0.05]"')
    run.add_argument(
        "-err_report", "--error_report", type=str.lower, choices=("true", "false"), default="true",
        help="write a CSV of the wrong elements",
    )  # fmt: skip
    run.add_argument("--impl", help="FILE.py, FILE.py:FUNCTION or a project's folder")
    run.add_argument("--seed", type=int, default=0, help="of the data (default 0)")
    run.add_argument(
        "--rule", choices=("strict", "vendor"), default="strict",
        help="the verdict that sets the exit status",
    )  # fmt: skip
    run.set_defaults(command=_run)


def _create(args: argparse.Namespace) -> int:
    from opkit.testing import create_st

    print(create_st(args.input, args.output, shape=args.shape, model=args.model))
    return 0


def _run(args: argparse.Namespace) -> int:
    from opkit.testing import run_st

    if args.config_file:
        print(f"warning: {args.config_file} is not read; its settings are for a real toolkit.")
    report = run_st(
        args.input,
        args.impl,
        soc=args.soc_version,
        out=args.output,
        case_name=args.case_name,
        thresholds=args.error_threshold,
        seed=args.seed,
        rule=args.rule,
        error_report=args.error_report == "true",
    )
    return 0 if report else 1
