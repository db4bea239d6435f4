"""Options and readers that the tests of the commands share."""

import re
import sys
from pathlib import Path

LDA = ["--model", "lda", "--inference", "em"]
SHORT = ["--set", "chains=2", "--set", "draws=300", "--set", "tune=30", "--set", "thin=1"]
COMMAND = [sys.executable, "-m", "latentzoo.cli"]


def figure(heading, text):
    return float(re.search(rf"^{heading}: +([\d.]+)", text, re.MULTILINE)[1])


def files_here():
    return sorted(path.name for path in Path().iterdir())
