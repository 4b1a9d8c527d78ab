"""What an instruction must satisfy, as far as that can be known without running it."""

from opkit.chips import BLOCK, FAMILIES, REPEAT, Chip
from opkit.errors import Fault, suggest
from opkit.ir import faults, table
from opkit.ir.dtypes import SIZES
from opkit.ir.expr import constant
from opkit.ir.nodes import Instr, Ref
from opkit.ir.table import INSTRUCTIONS, MASK_MODES, ROUTES, Param

MAX_COUNT = 2**18  # elements in counter mode: no Unified Buffer holds more
_COPYING = {form for known in ROUTES.values() for form in known.forms}


def instruction(name: str) -> table.Instruction:
    if name not in INSTRUCTIONS:
        raise Fault("unsupported", f"there is no instruction {name}.{suggest(name, INSTRUCTIONS)}")
    return INSTRUCTIONS[name]


def _sources(operands: dict[str, Ref]) -> list[Ref]:
    return [ref for name, ref in operands.items() if name.startswith("src") or name in ("a", "b")]


def dtypes(name: str, operands: dict[str, Ref]) -> tuple[str, str]:
    """The source and result dtypes that choose the instruction's variant."""
    result = next(iter(operands.values())).dtype
    source = next((ref.dtype for ref in _sources(operands)), result)
    untyped = ("compare", "move", "move_pad", "move_mask", "load2d")
    return source, source if INSTRUCTIONS[name].form.name in untyped else result


def lanes(name: str, operands: dict[str, Ref]) -> int:
    """Elements in one repeat: the widest operand fills its 256 bytes."""
    return REPEAT // max(SIZES[dtype] for dtype in dtypes(name, operands))


def mask_mode(instr: Instr) -> str:
    return MASK_MODES[constant(instr.args["mask_mode"])]


def limits(instr: Instr, chip: Chip) -> dict[str, Param]:
    """The range of each integer parameter."""
    form = INSTRUCTIONS[instr.name].form
    ranges = {name: p for name, p in form.params.items() if name not in ("scalar", "scale")}
    if form.is_vector and mask_mode(instr) == "lanes":
        ranges["mask"] = Param(1, lanes(instr.name, instr.operands))
    elif form.is_vector and mask_mode(instr) == "counter":
        ranges["mask"] = Param(0, MAX_COUNT)
    elif form is table.FLAG:
        ranges["event_id"] = Param(0, chip.event_ids - 1)
    elif form is table.MOVE_PAD:
        most = BLOCK // SIZES[instr.operands["src"].dtype]
        ranges["left_padding"] = ranges["right_padding"] = Param(0, most)
    return ranges


def alignment(instr: Instr, operand: str) -> int:
    """The bytes that the operand's address must be a multiple of."""
    ref, form = instr.operands[operand], INSTRUCTIONS[instr.name].form
    size = SIZES[ref.dtype]
    if ref.scope == "GM" or operand == "bias":
        return size
    if ref.scope == "L0C":
        return 16 * size if form is table.DRAIN else 256 * size
    if ref.scope in ("L0A", "L0B"):
        return 512
    if operand == "dst" and form in (table.REDUCE, table.REDUCE_ALL):
        if instr.name.startswith("vcg"):
            return 16
        if instr.name == "vcadd" or (form is table.REDUCE and not constant(instr.args["index"])):
            return size
        return BLOCK if instr.name.endswith("add") else 4
    return BLOCK


def route(instr: Instr) -> table.Route | None:
    if INSTRUCTIONS[instr.name].form.name in _COPYING:
        return ROUTES[instr.operands["src"].scope, instr.operands["dst"].scope]
    return None


def pipe(instr: Instr) -> str:
    if found := route(instr):
        return found.pipe
    return "M" if INSTRUCTIONS[instr.name].form is table.PRODUCT else "V" if instr.operands else "S"


def writes(operand: str) -> bool:
    return operand.startswith(("dst", "work"))


def check(instr: Instr, chip: Chip) -> None:
    """Raise the first fault in the instruction's scopes, dtypes or constant parameters."""
    try:
        _check_shape(instr)
        _check_scopes(instr, chip)
        _check_dtypes(instr, chip)
        _check_parameters(instr, chip)
    except Fault as fault:
        raise Fault(fault.kind, fault.message, instr.line) from None


# These choose a variant of the instruction, so they cannot wait for the run.
_FIXED = ("mask_mode", "round_mode", "mode", "src_pipe", "dst_pipe", "pipe")


def _check_shape(instr: Instr) -> None:
    form = instruction(instr.name).form
    wanted = [name for name in form.operands if name in instr.operands or name not in form.optional]
    if list(instr.operands) != wanted or instr.args.keys() != form.params.keys():
        raise Fault("bad-parameter", f"{instr.name} takes {', '.join([*wanted, *form.params])}.")
    for name, (low, high, _) in form.params.items():
        if name in _FIXED or (name == "index" and form.is_vector):
            value = constant(instr.args[name])
            if not isinstance(value, int) or not low <= value <= high:
                message = f"{name} of {instr.name} must be a constant from {low} to {high}."
                raise Fault("bad-parameter", message)


def _check_scopes(instr: Instr, chip: Chip) -> None:
    form = INSTRUCTIONS[instr.name].form
    wanted: dict[str, tuple[str, ...]] = {"bias": ("L1",)}
    if form.name in _COPYING:
        pair = instr.operands["src"].scope, instr.operands["dst"].scope
        usable = [
            p for p, r in ROUTES.items() if form.name in r.forms and chip.family in r.families
        ]
        if pair not in usable:
            raise Fault(
                "unsupported",
                f"{instr.name} cannot copy from {pair[0]} to {pair[1]} on {chip.name}. "
                f"It goes {', '.join(f'{src} to {dst}' for src, dst in usable)}.",
            )
        wanted |= {"src": pair[:1], "dst": pair[1:]}
    elif form is table.PRODUCT:
        a, b = ("L0A", "L0B") if instr.name == "mmad" else ("L1", "L1")
        wanted |= {"dst": ("L0C",), "a": (a,), "b": (b,)}
    elif form.name in ("compare", "select"):
        wanted["dst" if form.name == "compare" else "sel"] = ("UB", "CMPMASK")
    for name, ref in instr.operands.items():
        scopes = wanted.get(name, ("UB",))
        if ref.scope not in scopes:
            raise Fault(
                "bad-parameter",
                f"{name} of {instr.name} is in {ref.scope}, but must be in {scopes[0]}. "
                "Copy the data there first.",
            )


def _check_dtypes(instr: Instr, chip: Chip) -> None:
    name, operands = instr.name, instr.operands
    if name == "set_atomic_add" and (mode := constant(instr.args["mode"])):
        require_support(name, chip, table.ATOMIC_MODES[mode])
    if not operands:
        return
    source, result = dtypes(name, operands)
    mixed = any(ref.dtype != source for ref in _sources(operands))
    if name in ("mmad", "matmul") and SIZES[source] == SIZES[operands["b"].dtype] == 1:
        mixed = False  # uint8 activations go with int8 weights
    if name == "vnchwconv":
        mixed = any(ref.dtype != source for ref in operands.values())
    if "bias" in operands:
        mixed |= operands["bias"].dtype != (source if name == "fixpipe" else result)
    converts = any(a != b for pairs in INSTRUCTIONS[name].types.values() for a, b in pairs)
    if mixed or (source != result and not converts):
        listed = ", ".join(f"{key} is {ref.dtype}" for key, ref in list(operands.items())[:4])
        raise Fault("bad-parameter", f"the dtypes of {name} differ: {listed}. Convert one first.")
    require_support(name, chip, source, result)


def _pairs(pairs: tuple[tuple[str, str], ...]) -> str:
    return ", ".join(a if a == b else f"{a} to {b}" for a, b in pairs)


def require_support(name: str, chip: Chip, source: str, result: str | None = None) -> None:
    """Raise `unsupported`, naming the dtypes and chips that would work."""
    if table.supports(name, chip.family, source, result):
        return
    here = _pairs(INSTRUCTIONS[name].types[chip.family])
    others = [family for family in FAMILIES if table.supports(name, family, source, result)]
    raise Fault(
        "unsupported",
        f"{chip.name} has no {name} for {_pairs(((source, result or source),))}. "
        + (f"There it takes {here}. " if here else "It lacks the instruction altogether. ")
        + (f"The {', '.join(others)} chips have it." if others else "No chip has it."),
    )


def _check_parameters(instr: Instr, chip: Chip) -> None:
    name = instr.name
    known = {key: constant(value) for key, value in instr.args.items()}
    for key, (low, high, _) in limits(instr, chip).items():
        if instr.args[key].dtype.startswith("float"):
            raise Fault("bad-parameter", f"{key} of {name} must be an integer, not a float.")
        if known[key] is not None and not low <= known[key] <= high:
            raise Fault("bad-parameter", faults.bad_parameter(name, key, known[key], low, high))
    if "mask" in known and mask_mode(instr) == "bits":
        if known["mask"] == 0 and known["mask_high"] == 0:
            raise Fault("bad-parameter", f"the mask of {name} selects no lane.")
        if known["mask_high"] and lanes(name, instr.operands) <= 64:
            message = f"{name} has 64 lanes here, so the high half of its mask must be 0."
            raise Fault("bad-parameter", message)
    if name == "vconv":
        source, result = dtypes(name, instr.operands)
        modes = table.round_modes(chip.family, source, result)
        if (mode := table.ROUND_MODES[known["round_mode"]]) not in modes:
            raise Fault(
                "unsupported",
                f"{chip.name} cannot convert {source} to {result} with round mode {mode!r}. "
                f"It has {', '.join(map(repr, modes))}.",
            )
    if name == "vsel" and known["mode"] and not INSTRUCTIONS["vsels"].types[chip.family]:
        raise Fault("unsupported", f"{chip.name} has only mode 0 of vsel.")
    if name == "load2d" and known["transpose"] != 0 and SIZES[instr.operands["src"].dtype] != 2:
        raise Fault("unsupported", "load2d transposes only 16-bit elements.")


def constant_reach(instr: Instr, operand: str) -> int | None:
    """How many bytes a copy or vector operand spans, if its parameters are all constants."""
    args = {key: constant(value) for key, value in instr.args.items() if key != "scalar"}
    if None in args.values():
        return None
    if instr.name == "data_move":
        pitch = args["burst"] + args[f"{operand}_stride"]
        return ((args["nburst"] - 1) * pitch + args["burst"]) * BLOCK
    if f"{operand}_blk_stride" in args and mask_mode(instr) == "lanes" and args["repeat_times"]:
        size = SIZES[instr.operands[operand].dtype]
        block, rest = divmod((args["mask"] - 1) * size, BLOCK)
        repeats = (args["repeat_times"] - 1) * args[f"{operand}_rep_stride"]
        return (repeats + block * args[f"{operand}_blk_stride"]) * BLOCK + rest + size
    return None
