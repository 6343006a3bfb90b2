"""Photograph the top of the report of `hemostream demo`, whose cohort is synthetic. Needs Chromium.

python docs/scripts/picture.py docs/report.png
"""

import shutil
import sys
import tempfile

from playwright.sync_api import sync_playwright

from hemostream import api

OFFLINE = ["--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"]

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        report = api.demo(scratch, api.Resources(ray=False)).folder / "report.html"
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page = browser.new_page(viewport={"width": 1100, "height": 900})
        page.goto(report.as_uri())
        page.screenshot(path=sys.argv[1])
