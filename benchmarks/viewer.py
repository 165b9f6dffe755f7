"""How long the trace viewer takes to show its first turn and its advice, in Chromium.

python -m benchmarks.viewer
"""

import asyncio
import json
import tempfile
import time
from pathlib import Path

from antiphon_app.report.reading import read_records
from antiphon_app.viewer.feed import MOST_TURNS
from antiphon_app.viewer.page import write_page
from benchmarks.serving import serving
from benchmarks.traces import SAMPLE
from tests.viewer.records import BUDGET
from tests.web.chromium import browsing, until


async def time_opening(name, url):
    async with browsing() as page:
        began = time.perf_counter()
        await page.goto(url)
        for part in ("verdict", "advice"):
            await until(page, f"document.getElementById('{part}').textContent.trim()")
            print(f"{name}: the {part} after {time.perf_counter() - began:.2f} s")


def main():
    sample = list(read_records(SAMPLE, print))
    records = [
        sample[n % len(sample)] | {"call_id": f"call_{n // len(sample):016x}"} for n in range(MOST_TURNS)
    ]
    with serving("server.workers=1") as served, tempfile.TemporaryDirectory() as folder:
        (served.traces / "many.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in records))
        write_page(records, saved := Path(folder, "many.html"), served.traces, BUDGET)
        asyncio.run(time_opening("live", f"http://127.0.0.1:{served.port}/traces"))
        asyncio.run(time_opening("saved", saved.as_uri()))


if __name__ == "__main__":
    main()
