"""Headless Chromium, with WebGPU in software."""

import json
import shutil
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest
from playwright.sync_api import sync_playwright

_WEBGPU = ["--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader"]


@contextmanager
def visiting(url, has_webgpu=True):
    if not (program := shutil.which("chromium")):
        pytest.skip("Chromium is missing")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_WEBGPU)
        page = browser.new_page(viewport={"width": 1100, "height": 800})
        page.set_default_timeout(850_000)
        if not has_webgpu:
            page.add_init_script("delete Navigator.prototype.gpu")
        page.goto(url)
        yield page


@contextmanager
def serving(folder):
    """Gives its URL."""
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def saved_report(page):
    """Of a validation page, once it has ended."""
    page.wait_for_selector("#summary[data-state]:not([data-state=running])")
    assert page.is_visible("#save"), page.inner_text("#summary")
    with page.expect_download() as download:
        page.click("#save")
    return json.loads(Path(download.value.path()).read_text())
