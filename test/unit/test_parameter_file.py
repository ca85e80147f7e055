"""Parameter files of QGroundControl, Mission Planner and MAVProxy."""

import random

import pytest

from uav_rl_planner import InputError
from uav_rl_planner.formats.parameter_file import read_parameter_file

EXPECTED = {"RTL_ALT": 1500.0, "WP_ACC": -2.5}


def read_text(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "vehicle.txt").write_bytes(text.encode(encoding))
    return read_parameter_file(path)


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), (" \r\n\r\n", "utf-8-sig")])
@pytest.mark.parametrize(
    "text",
    [
        "# Name Value\n7\t1\tRTL_ALT\t1500\t6\n7\t1\tWP_ACC\t-2.50\t9\n7\t154\tRTL_ALT\t3\t6\n",
        "1\t1\tRTL_ALT\t1500\t6\t100\n1\t1\tWP_ACC\t-2.5\t9\t1.0\n",
        "#NOTE: 1,5\nRTL_ALT,1500\nWP_ACC,-2.5 # 2,5 m/s/s\n",
        "RTL_ALT         900\nRTL_ALT 0x5DC @READONLY\nwp_acc = -25e-1",
        '"RTL_ALT";"1500";;\n;;;\n"WP_ACC";"-2.5";;\n',
    ],
)
def test_each_layout_gives_the_same_parameters(tmp_path, text, newline, encoding):
    assert read_text(tmp_path, text.replace("\n", newline), encoding) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# empty\n", "got none"),
        ("1\t154\tPITCH\t3\t6", r"component 1\), got none"),
        ("1\t1\tRTL_ALT\t3\t6\n2\t1\tRTL_ALT\t4\t6", "one vehicle"),
        ("RTL_ALT,15\nWP_ACC,2,5", "line 2: .*decimal point"),
        ("1\t1\tWP_ACC\t2,5\t9", "line 1: .*decimal point"),
        ("RTL_ALT 1 500", "line 1: expected"),
        ("RTL_ALT", "line 1: expected"),
        ("RTL_ALT,nan", "RTL_ALT: expected a finite number, got 'nan'"),
        ("@include other.parm", "line 1: .*@include"),
    ],
)
def test_invalid_file_error_names_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=f"vehicle.txt: .*{message}"):
        read_text(tmp_path, text)


def test_random_values_are_read_exactly(tmp_path):
    generator = random.Random(0)
    expected = {
        f"P_{index}": generator.uniform(-1, 1) * 10 ** (index % 40 - 20) for index in range(200)
    }
    for layout in ("{},{}", "{:<16} {}", "1\t1\t{}\t{}\t9"):
        text = "\n".join(layout.format(*entry) for entry in expected.items())
        assert read_text(tmp_path, text) == expected
