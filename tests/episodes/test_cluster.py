"""Real Ray: two nodes on loopback, with a CPU each."""

import contextlib
import dataclasses
from pathlib import Path

import psutil
import pytest
import torch
from trips import Fatal, Pid, Slow, Steps, by_id, mixed, play, trip

import abreast
from abreast import EpisodeEnv
from abreast.cli import main
from abreast.cluster import LOOPBACK, Cluster, local_folder, quiet_environment
from abreast.episodes import run_episodes
from abreast.learn import train
from abreast.learn.distributed import DistributedTrainer
from abreast.policy import Run
from abreast.policy.evaluate import evaluate
from abreast.tasks import load_task

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("ray")]
NODE = {
    "num_cpus": 1,
    "num_gpus": 0,
    "resources": {"TPU": 0},
    "node_ip_address": LOOPBACK,
    "object_store_memory": 10**8,
}


@pytest.fixture(scope="module")
def nodes():
    with local_folder() as folder, quiet_environment(Path(folder)):
        import ray
        from ray.cluster_utils import Cluster as Nodes

        started = Nodes(initialize_head=True, head_node_args={**NODE, "include_dashboard": False})
        started.add_node(**NODE)
        ray.init(started.address)
        yield started
        ray.shutdown()
        started.shutdown()


@pytest.fixture(scope="module")
def expected():
    return by_id(run_episodes(mixed(7)))


def test_a_sweep_on_the_workers_gives_the_runs_that_training_here_does(nodes, tmp_path):
    flags = ["train", "cartpole", "--num-envs", "16", "--iterations", "3", "--out"]
    main([*flags, str(tmp_path / "here"), "--seed", "2"])
    main(
        [
            *flags,
            str(tmp_path / "sweep"),
            "--seed",
            "0",
            "1",
            "2",
            "--workers",
            "2",
            "--address",
            nodes.address,
        ]
    )
    first, last, here = (abreast.load_policy(tmp_path / x) for x in ("sweep/seed=0", "sweep/seed=2", "here"))
    torch.testing.assert_close(last.state_dict(), here.state_dict())
    assert not first.layers[0].weight.equal(last.layers[0].weight)


def sensing(episode, **sensors):
    robot = episode["robots"]["bot"]
    return episode | {"robots": {"bot": robot | {"sensors": {"pose": {}, "lidar": {}, **sensors}}}}


def test_a_request_that_the_cluster_cannot_meet_fails_with_the_numbers(nodes):
    with pytest.raises(
        ValueError, match=r"0.5 GPUs each do not fit: the cluster has 2 CPUs and 0 GPUs on 2 node"
    ):
        EpisodeEnv(mixed(2), 2, workers=2, gpus_per_worker=0.5, address=nodes.address)


def test_one_worker_gives_the_same_metrics_and_runs_the_users_classes(nodes, expected):
    own = trip("own", metrics={"steps": Steps()}, time_limit=0.1)
    results = by_id(run_episodes([*mixed(7), own], cluster=Cluster(1, address=nodes.address)))
    assert results.pop("own")["metrics"] == {"steps": 5} and results == expected


def test_two_workers_report_each_episode_once_though_one_is_killed(nodes, expected, tmp_path):
    episodes = mixed(7)
    episodes[2] = sensing(episodes[2], fatal=Fatal(str(tmp_path / "died")))
    assert (
        by_id(run_episodes(episodes, slots=2, cluster=Cluster(2))) == expected
        and (tmp_path / "died").exists()
    )


def test_an_episode_that_keeps_killing_workers_fails_alone(nodes, expected):
    results = by_id(
        run_episodes([sensing(trip("killer"), fatal=Fatal()), *mixed(7)], slots=2, cluster=Cluster(2))
    )
    assert "keeps killing" in results.pop("killer")["error"] and results == expected


def test_the_environment_keeps_its_order_and_outlives_its_workers(nodes, expected):
    warm = [sensing(trip("slow"), slow=Slow()), trip("a"), trip("b"), trip("c")]
    episodes = [
        *warm,
        *(sensing(episode, pid=Pid()) for episode in mixed(7)),
        sensing(trip("killer"), fatal=Fatal()),
    ]

    def kill_one(step):
        if step == 5:
            psutil.Process(int(env.observations([1])[0]["bot"]["pid"])).kill()

    with EpisodeEnv(episodes, 4, workers=2) as env:
        observations, first = env.reset([3, 0, 2])
        assert [episode.id for episode in first] == ["slow", "a", "b"] and "slow" in observations[0]["bot"]
        env.reset([3])
        assert env.warm_up(3)[0]["bot"]["pose"]["pos"][2] < 0.08
        with pytest.raises(ValueError, match="no robot 'rex'"):
            env.step([{"rex": {}}, None, None, None])
        results = play(env, each_step=kill_one)
    assert "keeps killing" in results.pop("killer")["error"] and results == expected


def test_a_task_that_has_run_can_be_sent_to_a_worker(nodes):
    from ray import cloudpickle

    env = abreast.make("go2-walk-robust", 2, "mujoco")
    sent = cloudpickle.loads(cloudpickle.dumps(dataclasses.replace(env.task, scene=env.sim.model)))
    assert torch.equal(abreast.Env(sent, 2, "mujoco").observe()["actor"], env.observe()["actor"])


def test_two_trainers_keep_identical_weights_and_learn_through_the_loss_of_one(nodes, tmp_path):
    import ray

    task = load_task("cartpole")
    env, reported = abreast.Env(task, 32, "mujoco"), []
    run = Run.create(tmp_path / "run", "cartpole", env, task.recipe, 0)
    trainer = DistributedTrainer(Cluster(2), dataclasses.replace(task, scene=env.sim.model), task.recipe, 0)

    def report(point):
        reported.append(point["iteration"])
        if len(reported) == 3:
            ray.kill(trainer._actors[1])

    train(trainer, run, 40, report)
    first, second = trainer.policies()
    trainer.close()
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)
    assert reported[-1] == 40 and set(reported) == set(range(1, 41))
    assert evaluate(env, abreast.load_policy(run.folder))["success"].mean > 0.9


def test_a_learner_that_diverges_on_workers_stops_and_keeps_its_checkpoint(nodes, tmp_path):
    task = load_task("cartpole")
    recipe = dataclasses.replace(task.recipe, num_envs=8, learning_rate=1e12)
    env = abreast.Env(task, 1, "mujoco")
    run = Run.create(tmp_path / "run", "cartpole", env, recipe, 0)
    sent = dataclasses.replace(task, scene=env.sim.model)
    trainer = DistributedTrainer(Cluster(2), sent, recipe, 0, backend="mujoco")
    with contextlib.closing(trainer), pytest.raises(ValueError, match=r"diverged.*checkpoint of iteration 0"):
        train(trainer, run, 5, lambda _: None)
    assert run.policy().layers[0].weight.abs().max() < 10


def test_the_episodes_of_a_lost_node_run_on_the_other(nodes, expected, caplog):
    """The last test here, as it takes the second node away."""
    long = [sensing(trip(f"long {i}", to=(99, 0), time_limit=0.16), slow=Slow()) for i in range(4)]
    results = run_episodes([long[0], *mixed(7)[:4], *long[1:], *mixed(7)[4:]], slots=1, cluster=Cluster(2))
    early = [next(results) for _ in range(3)]
    nodes.remove_node(next(iter(nodes.worker_nodes)), allow_graceful=False)
    results = by_id([*early, *results])
    assert len(results) == 11 and {i: results[i] for i in range(7)} == expected and "was lost" in caplog.text
