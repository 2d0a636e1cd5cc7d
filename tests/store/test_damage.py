"""A stored file that is damaged in place is noticed, and made again."""

import re

import pytest
import tiny

import regulax as rx

pytestmark = pytest.mark.usefixtures("no_figures")


def flip(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize("damage", [flip, lambda file: file.write_bytes(file.read_bytes()[:20])])
@pytest.mark.parametrize("part", ["arrays/**/d/*", "about.json"])
def test_weights(tmp_path, damage, part):
    x = tiny.blobs()[0]
    tiny.run(tiny.study(), tmp_path, keep="best")
    expected = rx.load(tmp_path).probabilities(x)
    damage(max(tmp_path.glob(f"weights/*/{part}"), key=lambda file: file.stat().st_size))
    with pytest.raises(rx.InputError, match="own command makes it again"):
        rx.load(tmp_path)
    tiny.run(tiny.study(), tmp_path, keep="best")
    tiny.assert_close(rx.load(tmp_path).probabilities(x), expected, 0)


def test_a_record_that_is_still_valid_json(tmp_path):
    expected = tiny.outcomes(tiny.run(tiny.study(), tmp_path))
    file = next(tmp_path.glob("records/*.json"))
    file.write_text(re.sub(r'"accuracy":0\.\d', '"accuracy":0.0', file.read_text()))
    assert not rx.read(tmp_path).finished
    assert tiny.outcomes(tiny.run(tiny.study(), tmp_path)) == expected


def test_other_line_ends_are_no_damage(tmp_path):
    tiny.run(tiny.study(), tmp_path)
    manifest = tmp_path / "manifest.json"
    manifest.write_bytes(manifest.read_bytes().replace(b"\n", b"\r\n"))
    assert rx.read(tmp_path).finished
