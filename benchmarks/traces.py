"""Times `antiphon traces` on many turns, made by repeating real ones, and measures its peak memory.

python benchmarks/traces.py [TRACES] [--turns 100000]
"""

import argparse
import itertools
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from antiphon_app.report.reading import read_records

SAMPLE = Path(__file__).parents[1] / "traces" / "sample.jsonl"
TURNS_PER_CALL = 8
TURNS_PER_FILE = 10_000


def write_turns(source: Path, count: int, folder: Path) -> None:
    """Each call's turns get their own id and timings, so that nothing can be remembered between lines."""
    records = itertools.cycle([record for record in read_records(source, print) if record["stages"]])
    vary = random.Random(0).lognormvariate
    for first in range(0, count, TURNS_PER_FILE):
        with (folder / f"{first:09}.jsonl").open("w", encoding="utf-8") as file:
            for number in range(first, min(first + TURNS_PER_FILE, count)):
                record, (call, turn) = next(records), divmod(number, TURNS_PER_CALL)
                stages = {stage: round(ms * vary(0, 0.2), 1) for stage, ms in record["stages"].items()}
                timing = {"stages": stages, "first_audio_ms": round(sum(stages.values()), 1)}
                record = record | timing | {"call_id": f"call_{call:016x}", "turn": turn + 1}
                file.write(json.dumps(record, separators=(",", ":")) + "\n")


def peak_memory() -> str:
    if sys.platform == "win32":
        return "not measured"
    import resource

    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    return f"{peak * (1 if sys.platform == 'darwin' else 1024) / 1e6:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="?", type=Path, default=SAMPLE)
    parser.add_argument("--turns", type=int, default=100_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_turns(args.traces, args.turns, Path(folder))
        size = sum(file.stat().st_size for file in Path(folder).iterdir())
        print(f"{args.turns:,} turns of {size / args.turns:,.0f} bytes, {size / 1e6:,.0f} MB in all")
        for options in ([], ["--json"], ["--what-if", "llm=2x"], ["--turn", "slowest"]):
            start = time.perf_counter()
            command = [sys.executable, "-m", "antiphon_app", "traces", folder, *options]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            print(f"antiphon traces {' '.join(options):<18}{time.perf_counter() - start:5.2f} s")
    print(f"peak memory: {peak_memory()}")


if __name__ == "__main__":
    main()
