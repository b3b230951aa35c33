import numpy as np

from abreast import EpisodeEnv


def test_the_arm_picks_up_a_cube_where_the_episode_put_both():
    cube = {"shape": "box", "size": [0.02] * 3, "pos": [1, 2.5], "mass": 0.1}
    arm = {"type": "arm", "pos": [1, 2], "yaw": np.pi / 2, "sensors": ["joints"]}
    env = EpisodeEnv([{"id": 0, "objects": [cube], "robots": {"arm": arm}, "time_limit": 9}])
    env.reset()
    for height, opening in [(0.15, 1), (0.02, 1), (0.02, 0), (0.3, 0)]:
        for _ in range(50):
            [seen], *_ = env.step([{"arm": {"end_effector": [1, 2.5, height, 0, opening]}}])
    # The fingers stay half a cube from the middle only if it has come up with them.
    np.testing.assert_allclose(seen["arm"]["joints"]["pos"][-2:], 0.02, atol=0.003)
    assert seen["arm"]["joints"]["pos"][1] < 0.1
