import subprocess
import sys

import pytest

TWICE = """
from abreast.cluster import Cluster

for _ in range(2):
    with Cluster(1).connected():
        import ray

        print(ray.get(Cluster(1).spawn(str, "answered").ask.remote("upper")))
"""


@pytest.mark.slow
def test_a_program_starts_a_ray_of_its_own_twice():
    said = subprocess.check_output([sys.executable, "-c", TWICE], text=True)
    assert said.count("ANSWERED") == 2
