"""A scan's stored form."""

import itertools
import struct
import zlib
from pathlib import Path

import cnnscope
import pytest
from support import assert_close

STORED = Path(__file__).with_name("version1.scan")


def test_version_1_opens():
    """The file is of two flat pictures, (51, 102, 153) and (255, 0, 51), through one Relu."""
    scan = cnnscope.Scan.load(STORED)
    assert [path.name for path in scan.pictures] == ["a.png", "b.png"]
    assert scan.classes == ["dark", "red"]
    assert_close(scan["y"].class_means, [[0.2, 1], [0.4, 0], [0.6, 0.2]], 1e-6)
    assert_close(scan["y"].variance, [0.16, 0.04, 0.04], 1e-6)
    assert scan["y"].sparsity.tolist() == [0, 0.5, 0]
    assert scan["y"].top_pictures.tolist() == [[1, 0], [0, 1], [0, 1]]


def test_a_damaged_scan_is_refused(tmp_path):
    stored, path = STORED.read_bytes(), tmp_path / "damaged"
    for damaged, complaint in [
        (stored[:-9], "damaged"),
        (stored[:900] + b"?" + stored[901:], "damaged"),
        (stored[:14] + b"\3" + stored[15:], "version 3"),
        (b"\x89PNG", "not a scan"),
    ]:
        path.write_bytes(damaged)
        with pytest.raises(cnnscope.Error, match=complaint):
            cnnscope.Scan.load(path)
    # With the checksum put right, each is refused or else safe to use.
    refused = 0
    for at, byte in itertools.product(range(16, 700), (b"\xff", b"\7")):
        body = stored[:at] + byte + stored[at + 1 : -4]
        path.write_bytes(body + struct.pack("<I", zlib.crc32(body)))
        try:
            scan = cnnscope.Scan.load(path)
            repr(scan), list(scan.values()), cnnscope.Scan.merge([scan])
        except cnnscope.Error:
            refused += 1
    assert 300 < refused < 1300
