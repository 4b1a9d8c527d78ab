from tests.course.attempts import right, wrong

REFINED = 'dsl.vrec(rising, "high_precision")'
SELECT = 'dsl.vcmpsel(dsl.vabs(x), 0.25, "lt", near, far)'

ATTEMPTS = {
    "sinh_draft": [
        wrong("That is cosh", "vsub", "vadd"),
        wrong("halving is missing", "dsl.vmuls(difference, 0.5)", "difference"),
        wrong("wrong way round", "(rising, falling)", "(falling, rising)"),
        wrong("not of x", "dsl.vrec(rising)", "dsl.vrec(x)"),
        wrong("has no vrec", "dsl.vrec(rising)", "dsl.vexp(dsl.vmuls(x, -1.0))"),
        right(write="e = dsl.vexp(x)\nreturn dsl.vmuls(dsl.vsub(dsl.vrec(e), e), -0.5)"),
    ],
    "tanh_hunt": [
        wrong("exponent is still wrong", "vmuls(x", "vadds(x"),
        wrong("result is 1 / tanh x", "(above, below)", "(below, above)"),
        right("dsl.vmuls(x, 2.0)", "dsl.vadd(x, x)"),
        wrong("works only inside", "    below =", "    cpu.print_tensor(above)\n    below ="),
    ],
    "sinh": [
        wrong("rounded to float16", 'dsl.cast_to(x, "float32")', "x"),
        wrong("8-bit estimate", REFINED, "dsl.vrec(rising)"),
        wrong("should be float16", 'dsl.cast_to(result, "float16")', "result"),
        wrong(
            "overflowed",
            "dsl.vmuls(dsl.vsub(rising, falling), 0.5)",
            'dsl.vmuls(dsl.cast_to(dsl.vsub(rising, falling), "float16"), 0.5)',
        ),
        right(REFINED, "dsl.vexp(dsl.vmuls(wide, -1.0))"),
    ],
    "sinh32": [
        wrong("One formula serves all", SELECT, "far"),
        wrong("far below 0", "dsl.vabs(x)", "x"),
        wrong("series is not chosen", "near, far", "far, near"),
        wrong("more terms, or a lower limit", "0.25", "1.0"),
        right(SELECT, 'dsl.vcmpsel(squared, 0.01, "gt", far, near)'),
    ],
}
