# /// script
# requires-python = ">=3.11"
# dependencies = ["aiohttp", "playwright"]
# ///
"""Race the chat pages in Chromium. From the project's root:  uv run benchmarks/race/page.py

kilobytes   what a cold load transfers from the server (other hosts are unreachable)
busy_ms     main-thread time spent while one long Markdown reply streams in
"""

import argparse
import json
import shutil
from pathlib import Path

from contenders import Server, serve
from playwright.sync_api import Browser, sync_playwright

CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def measure(browser: Browser, server: Server, args: argparse.Namespace) -> dict[str, int]:
    context = browser.new_context(viewport={"width": 1280, "height": 900})
    if server.cookies:
        name, value = server.cookies[0].split("=", 1)
        context.add_cookies([{"name": name, "value": value, "url": server.url}])
    page = context.new_page()
    devtools = context.new_cdp_session(page)
    devtools.send("Network.enable")
    devtools.send("Performance.enable")
    sizes: list[int] = []
    devtools.on("Network.loadingFinished", lambda event: sizes.append(event["encodedDataLength"]))

    def busy_ms() -> float:
        metrics = devtools.send("Performance.getMetrics")["metrics"]
        return next(m["value"] for m in metrics if m["name"] == "TaskDuration") * 1000

    page.goto(server.url + ("/chat" if server.name == "praisonaiui" else "/"))
    composer = page.locator("#chat-input, textarea:visible").first
    composer.wait_for()
    page.wait_for_timeout(2000)
    kilobytes = round(sum(sizes) / 1000)
    composer.fill(json.dumps({"seed": args.seed, "count": args.count, "rate": args.rate}))
    before = busy_ms()
    composer.press("Enter")
    page.wait_for_timeout(args.count / args.rate * 1000)
    last = 0.0
    for _ in range(120):  # until the page has caught up and gone quiet
        last, previous = busy_ms(), last
        if last - previous < 100:
            break
        page.wait_for_timeout(1000)
    if page.get_by_text("depot").count() == 0:
        raise RuntimeError(f"{server.name}: the reply is not on the page")
    context.close()
    return {"kilobytes": kilobytes, "busy_ms": round(last - before)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=["ours", "praisonaiui", "chainlit"])
    parser.add_argument("--python", default=".venv/bin/python", help="the project's interpreter")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=3000, help="tokens in the reply")
    parser.add_argument("--rate", type=float, default=200, help="tokens a second")
    args = parser.parse_args()
    python = str(Path(args.python).absolute())
    results = {}
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        for name in args.names:
            with serve(name, "provider", python, "daphne", users=1) as server:
                results[name] = measure(browser, server, args)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
