"""`Model.serve`: the live viewer from a script and from a notebook."""

import contextlib
import http.client
import http.server
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import cnnscope
import numpy as np
import pytest
import viewer_support as net
from keras_support import framework
from playwright.sync_api import expect
from support import run_python
from test_viewer_server import ask, request


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serve")
    return net.save_classifier(folder / "net.onnx"), net.save_picture(folder / "first.png", 0)


@pytest.fixture
def server(files):
    with cnnscope.load(files[0]).serve(files[1], preprocess="unit", browser=False) as running:
        yield running


@pytest.fixture
def notebook(monkeypatch):
    """What `serve` uses of IPython in a kernel. It collects what is displayed."""
    shell = SimpleNamespace(kernel=None, execution_count=1, shown=[])
    display = SimpleNamespace(display=lambda bundle, raw: shell.shown.append(bundle))
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setitem(sys.modules, "IPython.display", display)
    return shell


def strength(server, layer):
    return ask(urlsplit(server.url), f"maps?run=0&layer={layer}")["strength"]


def test_it_answers_behind_the_same_guards_until_it_is_closed(server, files):
    address = urlsplit(server.url)
    want = np.sqrt((net.reference(*files)[net.STEM] ** 2).mean((1, 2)))
    np.testing.assert_allclose(strength(server, 0), want, atol=1e-4)
    assert request(address, "/")[0] == 403
    assert request(address, "", Host="site.test")[0] == 403
    assert request(address, "", Origin="http://site.test")[0] == 403
    server.close()
    server.wait()
    assert server.closed
    with pytest.raises(ConnectionRefusedError):
        request(address, "")


def test_the_same_port_replaces_the_earlier_viewer(server, files):
    strength(server, 0)
    with cnnscope.load(files[0]).serve(port=server.port, browser=False) as second:
        assert server.closed and second.port == server.port
        server.close()
        assert len(strength(second, 0)) == 8
    with pytest.raises(cnnscope.UsageError, match="`port`"):
        cnnscope.load(files[0]).serve(port=70000)


def test_a_live_keras_model():
    keras = framework("keras")
    live = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Conv2D(4, 3, name="conv")])
    x = np.random.default_rng(0).normal(size=(1, 8, 8, 3)).astype(np.float32)
    with cnnscope.load(live).serve(x, browser=False) as server:
        want = np.sqrt((np.asarray(live(x)) ** 2).mean((0, 1, 2)))
        np.testing.assert_allclose(strength(server, 0), want, atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forks_and_closing_are_safe_while_it_answers(server):
    def keep_asking():
        with contextlib.suppress(OSError, http.client.HTTPException):
            while True:
                request(urlsplit(server.url), "open?run=0&preprocess=raw", "POST")

    with ThreadPoolExecutor(2) as pool:
        askers = [pool.submit(keep_asking) for _ in range(2)]
        try:
            for _ in range(3):
                if (child := os.fork()) == 0:
                    server.close()
                    os._exit(0)
                assert os.waitpid(child, 0)[1] == 0
            assert len(strength(server, 0)) == 8
        finally:
            server.close()
        assert [asker.result() for asker in askers] == [None, None]


def test_a_notebook_shows_it_once_in_a_frame_and_saves_no_token(notebook, files, tab):
    class Notebook(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(notebook.shown[0]["text/html"].encode())

    with (
        cnnscope.load(files[0]).serve(files[1]) as server,
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), Notebook) as site,
    ):
        server._ipython_display_()
        assert len(notebook.shown) == 1
        assert urlsplit(server.url).path.strip("/") not in str(notebook.shown)
        threading.Thread(target=site.serve_forever, daemon=True).start()
        for _ in range(2):
            tab.goto(f"http://localhost:{site.server_port}/")
            expect(tab.frame_locator("iframe").locator("body")).to_contain_text(net.RELU)
        site.shutdown()


def test_nothing_may_frame_it_outside_a_notebook(server):
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    connection.request("GET", urlsplit(server.url).path)
    with connection.getresponse() as page:
        assert page.getheader("Content-Security-Policy") == "frame-ancestors 'none'"


def test_a_script_opens_the_browser_and_waits_at_its_end(files, tmp_path):
    browser = tmp_path / "browser"
    browser.write_text('#!/bin/sh\necho "$1"\n')
    browser.chmod(0o700)
    code = f"import cnnscope; cnnscope.load({str(files[0])!r}).serve()"
    # A shell starts background jobs with this signal ignored.
    command = ["env", "--default-signal=INT", f"BROWSER={browser}"]
    command += [f"PYTHONPATH={Path(cnnscope.__file__).parents[1]}", sys.executable, "-c", code]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as script:
        try:
            address = urlsplit(script.stderr.readline().split()[-1])
            assert "Ctrl-C" in script.stderr.readline()
            launch = urlsplit(script.stdout.readline().strip())
            assert address.path not in launch.path and request(address, launch.path)[0] == 303
            assert "layers" in ask(address, "run?run=0")
            script.send_signal(signal.SIGINT)
            assert (script.wait(60), script.stderr.read()) == (0, "")
        finally:
            script.kill()


def test_a_script_that_closes_it_or_fails_does_not_wait(files):
    start = f"import cnnscope; server = cnnscope.load({str(files[0])!r}).serve(browser=False); "
    assert "Ctrl-C" not in run_python("-c", start + "server.close()").stderr
    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        run_python("-c", start + "1 / 0")
