import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

EXAMPLE = Path(__file__).parents[2] / "examples" / "timeline.py"


def test_it_draws_a_lane_for_each_worker(tmp_path):
    picture = tmp_path / "trace.svg"
    subprocess.run([sys.executable, EXAMPLE, tmp_path / "trace.json", picture], check=True, timeout=200)
    labels = {element.text for element in ElementTree.parse(picture).iter()}
    assert {"coordinator", "worker 0", "worker 1"} <= labels
