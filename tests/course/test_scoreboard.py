"""Lab 05's table of which case catches which bug."""

from opkit.course.exercises.lab05 import scoreboard


def float32_case(name, error):
    tensor = {"format": ["ND"], "type": ["float32"], "shape": [2000]}
    return {
        "case_name": name,
        "op": "LeakyRelu",
        "error_threshold": [error, 0.0],
        "input_desc": [tensor | {"name": "x", "value_range": [-1, 1]}],
        "output_desc": [tensor | {"name": "y"}],
        "attr": [{"name": "slope", "type": "float", "value": 0.1}],
    }


def test_a_case_that_fails_the_correct_operator_catches_nothing():
    _, fair, unfair = scoreboard([float32_case("A", 1e-6), float32_case("B", 1e-8)]).splitlines()
    assert fair.split()[1:] == ["caught", "caught", "-", "-", "-", "-", "-"]
    assert "false alarm" in unfair
    assert "caught" not in unfair
