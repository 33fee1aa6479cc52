"""The inspector in real JupyterLab, on a server of the tests' own."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import suppress

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook
from playwright.sync_api import expect, sync_playwright

KERNEL = """\
%%cube --backend cpu --arch sm_86
def stages(x: Array[f32], N: comptime = 256):
    a = SharedMemory(f32, N)  # $x^2$ <b>bold</b>
    b = SharedMemory(f32, N)
    a[UNIT_POS] = x[UNIT_POS]
    sync_cube()
    b[UNIT_POS] = a[31 - UNIT_POS]
    sync_cube()
    x[UNIT_POS] = b[31 - UNIT_POS]
    for _ in range(N * N * 32):  # too long to check
        x[UNIT_POS] += 1

stages[1, 32](np.zeros(32, np.float32))"""
CELLS = [
    "%load_ext cube_magic\nimport numpy as np",
    KERNEL,
    "%%cube\ndef broken(x: Array[f32]):\n    x[0] = missing",
    "print('after the error')",
]
SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    # The harder case: widgets' messages arrive on a thread that an interrupt does not reach.
    "@jupyterlab/apputils-extension/kernels-settings": {"commsOverSubshells": "perCommTarget"},
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
}
QUIET_BROWSER = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]
FOLDERS = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
FOLDERS += ["JUPYTERLAB_SETTINGS_DIR", "JUPYTERLAB_WORKSPACES_DIR"]
PATIENCE = 90_000


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no Chromium or Chrome on PATH")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=QUIET_BROWSER)


class Lab:
    def __init__(self, browser, folder, url, token):
        self.browser, self.folder, self.url, self.token = browser, folder, url, token

    def open(self, name):
        page = self.browser.new_page(viewport={"width": 1300, "height": 1400})
        page.set_default_timeout(PATIENCE)
        page.goto(f"{self.url}lab/workspaces/{secrets.token_hex(4)}/tree/{name}?token={self.token}")
        page.locator(".jp-Notebook .jp-Cell").first.wait_for()
        return page


def command(page, name, **arguments):
    """Waits for it with a timeout, which `evaluate` lacks."""
    start = "([name, args]) => { done = false; jupyterapp.commands.execute(name, args).finally(() => done = true) }"
    page.evaluate(start, [name, arguments])
    page.wait_for_function("done")


def run_all(page):
    page.wait_for_function(
        "window.jupyterapp.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'"
    )
    command(page, "notebook:run-all-cells")
    page.locator(".cube-live").wait_for()


def open_with_no_kernel(lab, page, notebook, name):
    nbformat.write(notebook, lab.folder / name)
    command(page, "docmanager:open", path=name, kernelPreference={"shouldStart": False, "canStart": False})
    page.wait_for_function("name => jupyterapp.shell.currentWidget.context.path == name", arg=name)
    assert page.evaluate("jupyterapp.shell.currentWidget.sessionContext.session == null")
    return page.get_by_role("tabpanel", name=name)


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    folder, home = tmp_path_factory.mktemp("notebooks"), tmp_path_factory.mktemp("jupyter")
    for plugin, values in SETTINGS.items():
        path = home / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    token = secrets.token_hex(16)
    environment = os.environ | dict.fromkeys(FOLDERS, str(home)) | {"JUPYTER_TOKEN": token}
    options = ["--no-browser", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"]
    options += ["--LabApp.extension_manager=readonly", "--LabApp.news_url=None"]
    options += ["--allow-root"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    with (home / "log").open("w") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", "jupyterlab", *options], cwd=folder, env=environment, stderr=log
        )
    try:
        deadline = time.monotonic() + PATIENCE / 1000
        while not (
            found := [path.read_text() for path in home.glob("jpserver-*.json") if path.stat().st_size]
        ):
            assert server.poll() is None and time.monotonic() < deadline, (home / "log").read_text()
            time.sleep(0.1)
        yield Lab(browser, folder, json.loads(found[0])["url"], token)
    finally:
        server.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.wait(15)
        server.kill()
        server.wait()


@pytest.fixture(scope="module")
def page(lab):
    """A notebook after Run All."""
    expect.set_options(timeout=PATIENCE / 4)
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(
        new_notebook(cells=list(map(new_code_cell, CELLS)), metadata=kernel), lab.folder / "run.ipynb"
    )
    page = lab.open("run.ipynb")
    run_all(page)
    yield page
    # Left open on a server that has gone, it can keep the browser from exiting.
    page.close()


def background(locator):
    return locator.evaluate("element => getComputedStyle(element).backgroundColor")


def test_a_compile_error_stops_run_all(page):
    outputs = page.locator(".jp-Cell-outputArea")
    expect(outputs.nth(2)).to_contain_text("CompileError")
    expect(outputs.nth(2)).to_contain_text("line 3, in broken")
    expect(page.locator(".jp-InputPrompt").nth(3)).to_have_text("[ ]:")
    expect(outputs.nth(3)).to_be_empty()


@pytest.fixture
def picture(page):
    return page.locator(".cube-live")


def button(page, name):
    return page.locator(".cube-controls").get_by_role("button", name=name, exact=True)


def test_the_rich_view_shows_once_and_the_users_text_stays_text(page, picture):
    expect(picture.locator(".chart .row").nth(1)).to_contain_text("# $x^2$ <b>bold</b>")
    expect(page.locator(".cube:visible, .cube-still:visible, .cube-rerun:visible")).to_have_count(1)
    assert page.locator(".cube mjx-container").count() == 0


def test_hover_links_buffers_and_lines_both_ways(picture):
    rows, first, second = map(picture.locator, [".chart .row", ".tile.t0 .life", ".tile.t1 .life"])
    plain_row, plain_tile = background(rows.nth(3)), background(second)
    picture.locator(".tile.t0 .label").hover()
    assert background(rows.nth(3)) != plain_row == background(rows.nth(7))
    expect(picture.locator(".about:visible")).to_contain_text("alive on lines 5–7")
    lit = background(first)
    rows.nth(7).locator(".no").hover()
    assert background(second) != plain_tile and background(first) != lit


def test_a_pair_is_asked_about_in_the_picture_and_on_its_edge(picture):
    picture.locator(".tile.t0 .label").click()
    expect(picture.locator(".pair")).to_be_hidden()
    picture.locator(".tile.t1 .label").hover()
    expect(picture.locator(".pair:visible")).to_contain_text("a and b conflict")
    picture.get_by_text("Liveness").click()
    expect(picture.locator(".pair")).to_be_hidden()
    picture.locator(".edge circle").hover()
    expect(picture.locator(".pair:visible")).to_contain_text("with no barrier between")


def test_tabs_and_buffers_work_by_mouse_and_keyboard(page, picture):
    picture.locator(".tabs").get_by_text("CUDA").click()
    expect(picture.locator(".view:visible")).to_contain_text("__syncthreads()")
    page.keyboard.press("ArrowLeft")
    expect(picture.locator(".view:visible")).to_have_attribute("aria-label", "IR")
    picture.locator(".choices").get_by_text("frontend").click()
    assert "offset(" not in picture.locator(".ir pre").inner_text()
    picture.locator(".choices").get_by_text("allocate").click()
    assert "offset(" in picture.locator(".ir pre").inner_text()
    picture.locator(".tabs").get_by_text("Memory").click()
    page.keyboard.press("Tab")
    expect(picture.locator(".about:visible mark")).to_have_text("a")


def test_after_a_reload_the_picture_keeps_its_tab_and_follows_a_slider(page, picture):
    picture.get_by_text("Liveness").click()
    command(page, "docmanager:save")
    page.reload()
    expect(picture.locator(".strip")).to_contain_text("bytes 1,024–2,047", timeout=PATIENCE)
    page.locator(".cube-controls .noUi-handle").press("ArrowRight")
    expect(picture.locator(".strip")).to_contain_text("bytes 1,536–3,071")
    expect(page.locator(".view:visible")).to_have_attribute("aria-label", "Liveness")


def test_the_arrow_keys_choose_from_a_list_and_stay_in_the_cell(page, picture):
    page.locator(".cube-controls").get_by_role("combobox", name="GPU").press("ArrowDown")
    expect(picture.locator(".cards")).to_contain_text("on sm_87")


def test_a_double_click_starts_one_run_which_can_be_stopped(page):
    button(page, "Check").dblclick()
    expect(page.locator(".cube-status")).to_have_text("Checking…")
    expect(page.locator(".cube-controls .progress")).to_be_visible()
    expect(button(page, "Sweep")).to_be_disabled()
    button(page, "Stop").click()
    expect(page.locator(".cube-status")).to_have_text("Stopped.")
    button(page, "Benchmark").click()  # which a second check would keep waiting
    expect(page.locator(".cube-status")).to_contain_text("with 1 cube of 32 units")


def test_with_its_kernel_gone_a_picture_has_a_quiet_line_and_no_error(page):
    outputs = page.locator(".jp-Cell-outputArea").nth(1)
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(outputs.locator(".cube-rerun:visible")).to_have_text("Run the cell for its controls.")
    expect(button(page, "Sweep")).to_be_hidden()
    command(page, "docmanager:save")
    page.reload()
    expect(outputs).to_contain_text("model not found", timeout=PATIENCE)
    shown = outputs.inner_text()
    assert "Theoretical occupancy" in shown and shown.endswith("Run the cell for its controls.")


def test_a_saved_notebook_shows_the_inspector_with_no_kernel_and_a_still_if_untrusted(lab, page):
    run_all(page)  # The original's live picture must not hide the saved one of a copy.
    command(page, "docmanager:save")
    saved = nbformat.read(lab.folder / "run.ipynb", 4)
    reopened = open_with_no_kernel(lab, page, saved, "copy.ipynb")
    reopened.locator(".cube .tabs").get_by_text("Liveness").click()
    expect(reopened.locator(".conflicts")).to_be_visible()

    saved.cells[0].source += "  # so that its signature no longer holds"
    untrusted = open_with_no_kernel(lab, page, saved, "untrusted.ipynb")
    still = untrusted.locator("img.cube-still")
    expect(still).to_be_visible()
    assert still.evaluate("image => image.decode().then(() => image.naturalWidth)") > 0
    expect(untrusted.locator(".cube")).to_be_hidden()
    expect(untrusted.get_by_text("Run the cell for the controls")).to_be_visible()


def test_the_first_cell_has_colours_completion_and_help(lab):
    cell = "%%cube\ndef k(x: Array[f32]):\n    x.vi"
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    cells = [new_code_cell("%load_ext cube_magic"), new_code_cell(cell)]
    nbformat.write(new_notebook(cells=cells, metadata=kernel), lab.folder / "new.ipynb")
    with lab.open("new.ipynb") as page:
        page.wait_for_function(
            "window.jupyterapp.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'"
        )
        command(page, "notebook:run-cell")
        editor = page.locator(".jp-Cell .cm-content").nth(1)
        expect(editor.get_by_text("def", exact=True)).to_have_css("font-weight", "700")
        editor.click()
        editor.press("Control+End")
        editor.press("Tab")
        page.locator(".jp-Completer-item", has_text="view").click()
        editor.press("(")
        editor.press("Shift+Tab")
        expect(page.locator(".jp-Tooltip")).to_contain_text("reinterpret_cast")
