"""The pictures in a real JupyterLab, driven by the `chromium` on PATH."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat
import pytest

SETUP = f"""
import sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r})
from opkit import viz
from tests.viz.kernels import *
"""
# A cell, and the control to move in it.
WIDGETS = {
    "viz.tiling()": "cores",
    "viz.buffers(ran(queued()))": "step",
    "viz.lanes(mask=100)": "repeat_times",
    "viz.timeline(ran(double(copies=1)), ran(double()))": "zoom",
    "viz.layout((40, 50), 'FRACTAL_NZ')": "m",
    "viz.graph(with_graph(['placeholder'], *(['vexp', n] for n in range(21))))": "first",
    "viz.core()": "soc",
    "viz.tiling(ran(double()))": "tensor",
}
STILL = ["viz.error([1, 2], [1, 2.1], [1, 2])", "viz.roofline(ran(double()))"]
SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},  # keeps every cell in the page
    "apputils-extension/notification": {"fetchNews": "false"},
}


def find_browser():
    if path := shutil.which("chromium"):
        return path
    reason = "there is no chromium on PATH"
    if os.environ.get("OPKIT_REQUIRE_BROWSER"):
        pytest.fail(f"OPKIT_REQUIRE_BROWSER is set, but {reason}")
    pytest.skip(reason)


@contextmanager
def jupyterlab(folder):
    """A page in a browser, and a function that gives a notebook's address on a private server."""
    chromium = find_browser()
    from playwright.sync_api import sync_playwright

    private = ("JUPYTER_CONFIG", "JUPYTER_DATA", "JUPYTER_RUNTIME", "JUPYTERLAB_SETTINGS")
    env = os.environ | {f"{name}_DIR": str(folder / ".private") for name in private}
    env |= dict.fromkeys(("JUPYTERLAB_WORKSPACES_DIR", "IPYTHONDIR"), str(folder / ".private"))
    token = secrets.token_hex()
    command = [
        sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root",
        "--expose-app-in-browser", "--ip=127.0.0.1", "--port=0",
        f"--IdentityProvider.token={token}",
        "--LabApp.news_url=None", "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]  # fmt: skip
    with (folder / "server.log").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 120
        while not list(folder.glob(".private/jpserver-*-open.html")):
            assert server.poll() is None, (folder / "server.log").read_text()
            assert time.monotonic() < deadline, "JupyterLab did not start"
            time.sleep(0.2)
        port = json.loads(next(folder.glob(".private/jpserver-*.json")).read_text())["port"]
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium)
            page = browser.new_page(viewport={"width": 1250, "height": 1000})
            page.set_default_timeout(180_000)  # the first run compiles the simulator
            yield page, lambda name: f"http://127.0.0.1:{port}/lab/tree/{name}?reset&token={token}"
    finally:
        server.terminate()
        server.wait(60)


def command(page, name, **args):
    page.evaluate("async ([n, a]) => { await jupyterapp.commands.execute(n, a) }", [name, args])


def run_cells(page, address, folder, sources):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(s) for s in sources])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, folder / "live.ipynb")
    for plugin, values in SETTINGS.items():
        settings = folder / f".private/@jupyterlab/{plugin}.jupyterlab-settings"
        settings.parent.mkdir(parents=True, exist_ok=True)
        settings.write_text(json.dumps(values))
    page.goto(address("live.ipynb"))
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
    )
    command(page, "notebook:run-all-cells")
    return page.locator(".jp-CodeCell")


def test_controls_redraw_and_a_saved_notebook_keeps_its_pictures(tmp_path):
    with jupyterlab(tmp_path) as (page, address):
        from playwright.sync_api import expect

        expect.set_options(timeout=60_000)
        cells = run_cells(page, address, tmp_path, [SETUP, *WIDGETS, *STILL])
        expect(page.locator(".jp-RenderedImage img")).to_have_count(len(WIDGETS) + len(STILL))
        for number, name in enumerate(WIDGETS.values(), 1):
            cell = cells.nth(number)
            before = cell.locator("img").get_attribute("src")
            control = cell.locator(".widget-inline-hbox", has=page.get_by_text(name, exact=True))
            if control.locator("select").count():
                control.locator("select").select_option(index=1)
            else:
                control.locator(".noUi-handle").press("ArrowRight")
            expect(cell.locator("img")).not_to_have_attribute("src", before)

        player = cells.nth(2)
        player.get_by_role("button", name="Next").click()
        expect(player.locator(".widget-readout").first).to_have_text("2")
        player.locator(".widget-play button").first.click()
        expect(player.locator(".widget-readout").first).not_to_have_text("2")

        picture = cells.nth(1).locator("img")
        expect(picture).to_have_css("filter", "none")
        command(page, "apputils:change-theme", theme="JupyterLab Dark")
        expect(picture).not_to_have_css("filter", "none")

        moved = picture.get_attribute("src")
        command(page, "docmanager:save")
        saved = nbformat.read(tmp_path / "live.ipynb", 4)
        kinds = {out.get("name", out.output_type) for cell in saved.cells for out in cell.outputs}
        assert kinds - {"stdout"} == {"display_data"}  # neither an error nor anything on stderr

        shutil.copy(tmp_path / "live.ipynb", tmp_path / "saved.ipynb")
        no_kernel = {"shouldStart": False, "canStart": False}
        command(page, "docmanager:open", path="saved.ipynb", kernelPreference=no_kernel)
        panel = page.locator(".jp-NotebookPanel", has_text="No Kernel")
        reopened = panel.locator(".jp-RenderedImage img")
        expect(reopened).to_have_count(len(WIDGETS) + len(STILL))
        expect(reopened.first).to_be_visible()
        expect(panel.locator(".opkit-controls")).to_have_count(0)
        assert reopened.first.get_attribute("src").strip() == moved.strip()

    from nbconvert import HTMLExporter

    html, _ = HTMLExporter().from_notebook_node(saved)
    assert html.count('src="data:image/png;base64,') == len(WIDGETS) + len(STILL)


@pytest.mark.parametrize(
    ("required", "outcome"), [("", pytest.skip.Exception), ("1", pytest.fail.Exception)]
)
def test_a_missing_browser_skips_unless_it_is_required(monkeypatch, tmp_path, required, outcome):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("OPKIT_REQUIRE_BROWSER", required)
    with pytest.raises(
        (pytest.skip.Exception, pytest.fail.Exception), match="no chromium"
    ) as ended:
        find_browser()
    assert ended.type is outcome
