from tests.course.attempts import right, wrong

PANEL = "t.data_move(y_ub[j * rows * 16], x_gm[j * 16], 0, rows, 1, panels - 1, 0)"
GATHER = "t.load2dv1(a_l0[i * k1 * 256], a_l1, i, k1, m1, 0)"

ATTEMPTS = {
    "dense_layer": [
        wrong("multiplies x @ w, and", "trans_b=True, ", ""),
        wrong("bias", ", tensor_bias=bias", ""),
        wrong(r"multiplies dy @ x\.T, and", "trans_a=True", "trans_b=True"),
        wrong(r"multiplies x\.T @ dy, and", "matmul(dy, x", "matmul(x, dy"),
        right("dsl.matmul(dy, x, trans_a=True)", "dsl.matmul(dy, x, True, False)"),
    ],
    "to_nz": [
        wrong(
            "still in row order", write="t.data_move(y_ub, x_gm, 0, 1, rows * columns // 16, 0, 0)"
        ),
        wrong("first panel is right", "x_gm[j * 16]", "x_gm[j]"),
        wrong("out-of-bounds", "panels - 1", "panels"),
        wrong(
            "go along the rows",
            PANEL,
            "for i in range(rows // 16):\n"
            "            at = y_ub[(i * panels + j) * 256]\n"
            "            t.data_move(at, x_gm[i * 16, j * 16], 0, 16, 1, panels - 1, 0)",
        ),
        wrong(
            "a whole panel",
            write="""
            for row in range(rows):
                t.data_move(y_ub[row * 16], x_gm[row, 0], 0, columns // 16, 1, 0, rows - 1)""",
        ),
        right(
            "with t.for_range(0, panels) as j", "for j in range(panels)", "[j * 16]", "[0, j * 16]"
        ),
    ],
    "cube_matmul": [
        wrong("in the order of L1", "a_l1, i, k1, m1", "a_l1, i * k1, k1, 1"),
        wrong("never written", "m * 16 * 4 // 32", "m * 16 * 2 // 32"),
        wrong("uninitialized", "m, k, n, 0)", "m, k, n, 1)"),
        wrong(
            "call mmad",
            "t.mmad(c_l0, a_l0, w_l0, m, k, n, 0)",
            "t.matmul(c_l0, a_l1, w_l1, m, k, n)",
        ),
        right(
            GATHER,
            "for j in range(k1):\n"
            "            t.load2dv1(a_l0[(i * k1 + j) * 256], a_l1, j * m1 + i, 1, 1, 0)",
        ),
    ],
    "pointwise_conv": [
        wrong("Only the last slice", "group == 0", "True"),
        wrong("uninitialized", "group == 0", "False"),
        wrong("first slice of the weights", "w_gm[group, 0, 0, 0]", "w_gm"),
        wrong("first image", "x_gm[image, group", "x_gm[0, group"),
        right("range(0, groups, 8)", "range(groups - 8, -1, -8)", "== 0", "== groups - 8"),
    ],
}
