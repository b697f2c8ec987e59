"""Retake the explorer's screenshots in docs/images. Run `rfb demo` first, in the same directory.

It needs chromium. The pages look best with the Inter font, and pngquant reduces the file size by about two thirds.
"""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"
# Maps each file name to the page's URL path and the viewport's width and height in pixels.
SCREENSHOTS = {
    "explorer.png": ("/mercado?cnae=padaria&uf=ES", 1280, 980),
    "report.png": ("/estudo?cnae=academia&municipio=Vitória/ES", 1280, 910),
}


@contextmanager
def run_demo_server() -> Iterator[str]:
    command = [sys.executable, Path(sys.executable).with_name("rfb"), "serve", "--demo", "--port=0", "--workers=1"]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            if not (url := re.search(r"http://[\d.:]+\d", server.stdout.readline())):
                sys.exit("Expected `rfb serve --demo` to print a URL on line 1, but found none. Run `rfb demo` first.")
            yield url[0]
        finally:
            server.terminate()


def main() -> None:
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        sys.exit("Neither chromium nor google-chrome was found on PATH. Run `apt install chromium`.")
    with run_demo_server() as base_url, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(base_url=base_url)
        for name, (url, width, height) in SCREENSHOTS.items():
            page.set_viewport_size({"width": width, "height": height})
            if not (response := page.goto(url)) or not response.ok:
                sys.exit(f"Expected HTTP 2xx from {url}, got {response.status if response else 'no response'}.")
            page.screenshot(path=(path := IMAGES / name))
            if shutil.which("pngquant"):
                subprocess.run(["pngquant", "--force", "--strip", "--nofs", "--output", path, path], check=True)
            print(f"Wrote {path}: {path.stat().st_size // 1000} kB.")


if __name__ == "__main__":
    main()
