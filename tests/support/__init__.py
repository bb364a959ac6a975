"""What the tests share. No test imports another."""

import os
from pathlib import Path

ROOT = Path(__file__).parents[2]
FUZZ_ROUNDS = int(os.environ.get("UQPOT_FUZZ_ROUNDS", "150"))
