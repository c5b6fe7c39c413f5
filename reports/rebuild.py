"""Rebuild the example reports beside this file: python reports/rebuild.py

They leave out the timeline, so that the repository holds no copy of Bokeh. If Chromium is
installed, this also takes the README's picture.
"""

import shlex
import shutil
import subprocess
import sys
import tempfile
from html import escape
from pathlib import Path

from playwright.sync_api import sync_playwright

HERE = Path(__file__).resolve().parent
EXAMPLES = {
    "everything": "compare",
    "allocation": "compare",
    "phase-lock": "run",
    "media": "run",
    "llama-3": "run",
    "site-20mw": "run",
    "noisy-neighbours": "run",
    "slurm-site": "run",
    "feed-30mw": "size",
}
OPTIONS = {"feed-30mw": ["--most", "cluster.nodes=3072,3584", "--target", "facility.peak_w<=30 MW"]}
TIMELINE_SCRIPTS = '<script type="text/plain" id="explorer-data">'  # from here to the page's end


def without_timeline(page: str, command: str) -> str:
    text, _ = page.split(TIMELINE_SCRIPTS)
    note = f"<p>This example has no timeline. To get one, run <code>{escape(command)}</code>.</p>"
    return text.replace("</nav>", f"</nav>\n{note}", 1) + "</body>\n</html>\n"


def take_picture(report: Path) -> None:
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        return
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.goto(report.as_uri())
        page.wait_for_selector("[aria-busy=true]", state="detached")
        page.screenshot(path=HERE.parent / "docs" / "report.png")


for name, verb in EXAMPLES.items():
    with tempfile.TemporaryDirectory() as out:
        command = ["twin", verb, name, *OPTIONS.get(name, ())]
        subprocess.run([sys.executable, "-m", *command, "--out", out], check=True)
        report = Path(out, "report.html")
        example = without_timeline(report.read_text(encoding="utf-8"), shlex.join(command))
        (HERE / f"{name}.html").write_text(example, encoding="utf-8")
        if name == "everything":
            take_picture(report)
