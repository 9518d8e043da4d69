"""`cnnscope view` without a browser: its guards, its packets and its usage."""

import contextlib
import http.client
import json
import os
import socket
import time
import urllib.request
from pathlib import Path
from urllib.parse import urlsplit

import cnnscope
import numpy as np
import pytest
from PIL import Image
from support import run_program
from viewer_support import HOSTILE, reference, save_classifier, save_picture, serving


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("viewer")
    return save_classifier(folder / "net.onnx"), save_picture(folder / "first.png", 0)


@pytest.fixture(scope="module")
def address(files):
    with serving(*files, "--preprocess", "unit", "--no-browser", cwd=files[0].parent) as printed:
        yield urlsplit(printed)


def request(address, path, method="GET", body=None, **headers):
    """A path without a leading slash is beside the page."""
    connection = http.client.HTTPConnection(address.hostname, address.port, timeout=30)
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    connection.request(method, path if path.startswith("/") else address.path + path, body, named)
    with connection.getresponse() as response:
        return response.status, response.read()


def unpack(packet):
    length = int.from_bytes(packet[:4], "little")

    def arrays(value):
        if "$array" not in value:
            return value
        return np.frombuffer(
            packet[4 + length + value["offset"] :][: value["bytes"]], value["$array"]
        )

    return json.loads(packet[4 : 4 + length], object_hook=arrays)


def ask(address, question):
    return unpack(request(address, question)[1])


def test_listens_on_loopback_only(address):
    tables = [Path("/proc/net/tcp"), Path("/proc/net/tcp6")]
    rows = [line.split() for t in tables if t.exists() for line in t.read_text().splitlines()]
    listening = [r[1] for r in rows if r[1].endswith(f":{address.port:04X}") and r[3] == "0A"]
    assert listening == [f"0100007F:{address.port:04X}"]


def test_every_request_needs_the_token(address):
    assert request(address, "")[0] == 200
    wrong = address.path[:-2] + ("0/" if address.path[-2] != "0" else "1/")
    for root in ["/", wrong, address.path[:-3] + "/"]:
        for method, path in [("GET", ""), ("GET", "run?run=0"), ("POST", "open?run=0")]:
            status, body = request(address, root + path, method)
            assert (status, body) == (403, b"Open the whole address that cnnscope printed.")


def test_each_start_has_its_own_token(files, address):
    with serving(*files, "--no-browser") as other:
        assert urlsplit(other).path != address.path
    assert len(address.path.strip("/")) == 32


@pytest.mark.parametrize("host", ["site.test", "127.0.0.1.site.test", "localhost:80@site.test", ""])
def test_refuses_another_host_header(address, host):
    assert request(address, "run?run=0", Host=host)[0] == 403


def test_checks_the_origin(address):
    for origin in ["http://site.test", "null", "http://127.0.0.1:1", f"https://{address.netloc}"]:
        assert request(address, "open?run=0&preprocess=raw", "POST", Origin=origin)[0] == 403
    assert request(address, "run?run=0", Origin=f"http://{address.netloc}")[0] == 200
    assert request(address, "run?run=0", Host="localhost:9", Origin="http://localhost:9")[0] == 200


def test_refuses_an_upload_past_the_limit_before_reading_it(address):
    assert request(address, "open?run=0", "POST", Content_Length=str((64 << 20) + 1))[0] == 413
    assert request(address, "open?run=0", "POST", Transfer_Encoding="chunked")[0] == 411
    assert request(address, "open?run=0", "POST", Content_Encoding="gzip")[0] == 411
    assert request(address, "open?run=0", "PUT")[0] == 405


def test_serves_no_files(address, files):
    for path in ["net.onnx", "../net.onnx", "%2e%2e/first.png", "./" + str(files[1])]:
        assert request(address, path) == (404, b"")


def test_a_range_never_reads_past_the_answer(address):
    with socket.create_connection((address.hostname, address.port)) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\nRange: bytes=0-99999\r\n\r\n")
        answer = connection.makefile("rb").read()
    assert answer.split(b"\r\n\r\n", 1)[1] == b"Open the whole address that cnnscope printed."


def test_slow_connections_hold_up_no_other(address):
    with contextlib.ExitStack() as stack:
        slow = []
        for _ in range(100):
            connection = socket.create_connection((address.hostname, address.port), timeout=30)
            slow.append(stack.enter_context(connection))
            connection.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\nSlow: ")
        assert request(address, "")[0] == 200
        # That answer did not have to wait for any of them to be dropped.
        for connection in slow:
            connection.sendall(b"done\r\n\r\n")
            assert b" 403 " in connection.makefile("rb").readline()


@pytest.mark.parametrize(
    ("start", "repeated"),
    [(b"GET /", b"a"), (b"GET / HTTP/1.1\r\nLong: ", b"a"), (b"GET / HTTP/1.1\r\n", b"A: b\r\n")],
)
def test_an_endless_request_is_cut_off(address, start, repeated):
    with socket.create_connection((address.hostname, address.port), timeout=30) as connection:
        connection.sendall(start)
        # More than the system's buffers hold, so it is sent only if the server reads on.
        with pytest.raises(ConnectionError):
            connection.sendall(repeated * ((64 << 20) // len(repeated)))
    assert request(address, "")[0] == 200


def test_a_large_upload_arrives_whole(address, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (1024, 1024, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "large.png")
    sent = (tmp_path / "large.png").read_bytes()
    assert "layers" in unpack(request(address, "open?run=0&name=large.png", "POST", sent)[1])


@pytest.mark.parametrize(
    "question",
    [
        "run?run=77",
        "run?run=x",
        "nothing?run=0",
        "maps?run=0&layer=-1",
        "maps?run=0&layer=4294967296",
        "kernels?run=0&layer=1",
        "probe?run=0&layer=0&channel=8&position=0",
        "probe?run=0&layer=0&channel=0&position=1024",
        "projection?run=0&layer=0&channel=0&position=0&method=maximize",
        "gradcam?run=0&layer=10&class=4",
        "prepare?run=0&layer=11&method=guided",
        "prepare?run=0&layer=0&method=gradient",
    ],
)
def test_a_bad_question_gets_an_error(address, question):
    assert ask(address, question).keys() == {"error"}


def test_edges_and_maps_agree_with_the_model(address, files):
    want = reference(*files)
    layers = ask(address, "run?run=0")["layers"]
    assert [layer["name"] for layer in layers] == list(want)
    assert [layer["sources"] for layer in layers[:7]] == [[-1], [0], [1], [2], [3], [2, 4], [5]]
    for number, values in enumerate(want.values()):
        rows = values.reshape(len(values), -1)
        maps = ask(address, f"maps?run=0&layer={number}")
        low, high = maps["tiles"]["ranges"].reshape(-1, 2, 1).transpose(1, 0, 2)
        drawn = low + (maps["tiles"]["levels"].reshape(rows.shape) + 0.5) / 254 * (high - low)
        assert np.all(np.abs(drawn - rows) <= (high - low) / 508 + 1e-4)
        np.testing.assert_allclose(maps["strength"], np.sqrt((rows**2).mean(1)), atol=1e-4)
        np.testing.assert_allclose(maps["sparsity"], (rows == 0).mean(1), atol=2e-3)
        counts = np.histogram(rows, 64)[0]
        assert np.abs(maps["histogram"] - counts).sum() <= 2 + rows.size / 1000


def test_work_done_ahead_changes_no_answer(address):
    def opened(more):
        return unpack(request(address, f"open?run=0&preprocess=signed{more}", "POST")[1])

    whole, quick = opened(""), opened("&layer=5")
    assert quick["predictions"] == whole["predictions"]
    assert not any("thumbnails" in layer for layer in quick["layers"])
    assert ask(address, f"prepare?run={quick['id']}&layer=5&method=guided") == {}
    for question in ["maps?layer=5", "projection?layer=5&channel=4&position=40&method=guided"]:
        answers = [request(address, f"{question}&run={run['id']}")[1] for run in (whole, quick)]
        assert answers[0] == answers[1] and "error" not in unpack(answers[0])
    assert all("thumbnails" in layer for layer in ask(address, f"run?run={quick['id']}")["layers"])


def test_kernels_are_the_weights(address):
    weights = np.random.default_rng(0).normal(0, 0.2, (8, 3, 3, 3)).transpose(0, 2, 3, 1)
    kernels = ask(address, "kernels?run=0&layer=0")
    low, high = kernels["tiles"]["ranges"].reshape(-1, 2, 1).transpose(1, 0, 2)
    drawn = low + (kernels["tiles"]["levels"].reshape(8, -1) + 0.5) / 254 * (high - low)
    np.testing.assert_allclose(drawn, weights.reshape(8, -1), atol=3e-3)
    assert kernels["inColour"]


def test_old_pictures_are_let_go_but_not_those_in_view(address):
    def again(beside):
        path = f"open?run=0&preprocess=raw&beside={beside}"
        return unpack(request(address, path, "POST")[1])["id"]

    kept = again(-1)
    ids = [again(kept) for _ in range(14)]
    assert "no longer held" in ask(address, f"run?run={ids[0]}")["error"]
    assert [ask(address, f"run?run={i}")["id"] for i in (0, kept, ids[-1])] == [0, kept, ids[-1]]


@pytest.fixture
def launched(files, tmp_path):
    """The address that is printed, and the one that the browser is given."""
    browser, log = tmp_path / "browser", tmp_path / "log"
    browser.write_text(f'#!/bin/sh\necho "$1" > {log}.new && mv {log}.new {log}\n')
    browser.chmod(0o700)
    with serving(*files, env=os.environ | {"BROWSER": str(browser)}) as printed:
        for _ in range(1000):
            if log.exists():
                break
            time.sleep(0.02)
        yield urlsplit(printed), urlsplit(log.read_text().strip())


def test_the_browser_gets_an_address_that_works_once(launched):
    page, launch = launched
    assert launch.netloc == page.netloc and page.path.strip("/") not in launch.path
    assert request(page, launch.path + "/run?run=0")[0] == 404
    assert request(page, launch.path[:-1] + "x")[0] == 403
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(launch.geturl()) as led:
        assert (led.url, led.status) == (page.geturl(), 200)
    status, body = request(page, launch.path)
    assert status == 403 and b"only once" in body


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_that_address_does_not_work_for_another_user(launched):
    page, launch = launched
    os.seteuid(65534)
    try:
        connection = socket.socket()
    finally:
        os.seteuid(0)
    with connection:
        connection.connect((page.hostname, page.port))
        connection.sendall(f"GET {launch.path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        answer = connection.makefile("rb").read().decode()
    assert " 403 " in answer and page.path not in answer
    assert request(page, launch.path)[0] == 303


def test_usage_errors(files, address, tmp_path):
    report = tmp_path / "report.html"
    assert ".html" in run_program("view", *files, "-o", tmp_path / "a.png", status=2).stderr
    assert "needs an input" in run_program("view", files[0], "-o", report, status=2).stderr
    assert "above 0" in run_program("view", *files, "-o", report, "--megabytes", 0, status=2).stderr
    assert "--port" in run_program("view", *files, "--port", address.port, status=1).stderr
    assert not list(tmp_path.iterdir())


def test_a_report_says_what_it_left_out(files, tmp_path):
    whole, small = tmp_path / "whole.html", tmp_path / "small.html"
    assert "thinned" not in run_program("view", *files, "-o", whole).stderr
    done = run_program("view", *files, "-o", small, "--megabytes", 0.07)
    assert "only the strongest channels in" in done.stderr
    assert small.stat().st_size < whole.stat().st_size
    assert HOSTILE not in whole.read_text()

    report = cnnscope.load(files[0]).view(files[1], megabytes=0.07)
    report.save(whole)
    assert whole.read_text() == report.html
    assert report.thinned and report.thinned in done.stderr
