"""The suite for airspeed velocity. It loads the registry from this checkout, and fastreg from its own environment."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent.parent))
