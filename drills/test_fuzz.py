"""Coverage-guided fuzzing of our own parsers. FUZZ_SECONDS sets the time for each."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

SECONDS = int(os.environ.get("FUZZ_SECONDS", 120))
TARGETS = ["seed_lines", "rule_files", "regex_translation", "sitemaps", "request_codec"]


@pytest.mark.parametrize("target", TARGETS)
def test_no_input_breaks(target, tmp_path):
    limits = [f"-max_total_time={SECONDS}", "-timeout=30", "-rss_limit_mb=1000", "-max_len=2000"]
    run = subprocess.run(
        [sys.executable, "-m", "drills.fuzz_targets", target, "corpus", *limits],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    assert run.returncode == 0, f"The input is in {tmp_path}.\n{run.stdout[-3000:]}"
    runs = int(re.search(r"Done (\d+) runs", run.stdout)[1])
    print(f"{target}: {runs:,} inputs in {SECONDS} s")
    assert runs > 100
