"""What goes to and from Ray's workers, without starting Ray."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from second_device import Elsewhere, second_device
from torch.utils._pytree import tree_leaves

import abreast
from abreast import cluster
from abreast.learn import Trainer, distributed
from abreast.tasks import load_task


@pytest.mark.parametrize(
    ("gpus", "backend"), [([None, None], "gloo"), (["a", "b"], "nccl"), (["a", "b", "a"], "gloo")]
)
def test_nccl_is_only_for_workers_with_a_gpu_each(gpus, backend, caplog):
    assert distributed.backend_for(gpus) == backend
    assert ("3 workers share 2 GPU" in caplog.text) == (len(gpus) == 3)


@pytest.mark.parametrize(
    ("said", "is_loss"),
    [("ncclInvalidUsage:\nDuplicate GPU detected", False), ("ncclRemoteError:\nA peer has exited", True)],
)
def test_nccls_own_words_are_passed_on_and_a_refusal_is_no_lost_worker(said, is_loss, monkeypatch):
    def answer(*_):
        raise torch.distributed.DistBackendError(said)

    monkeypatch.setattr(cluster, "ask", lambda *_: "future")
    monkeypatch.setattr(cluster, "answer", answer)
    monkeypatch.setattr("ray.wait", lambda futures, timeout: (futures[:1], futures[1:]))
    trainer = distributed.DistributedTrainer(
        cluster.Cluster(1), load_task("cartpole"), abreast.env.Recipe(), 0
    )
    trainer._actors = ["actor"]
    with pytest.raises(OSError, match=said.replace("\n", " ")) as raised:
        trainer._gather("join")
    assert isinstance(raised.value, cluster.WorkerLostError) == is_loss


def test_only_modules_that_are_not_installed_are_sent_by_value(tmp_path, monkeypatch):
    from ray import cloudpickle

    files = {
        "a_library/__init__.py": "",
        "a_library/locks.py": "import threading\nLOCK = threading.Lock()\ndef lock(): return LOCK",
        "a_library-1.dist-info/RECORD": "a_library/__init__.py,,\na_library/locks.py,,\n",
        "my_terms.py": "def term(): return 'travels'",
        "my_terms.egg-info/SOURCES.txt": "my_terms.py\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    library, own = map(importlib.import_module, ["a_library.locks", "my_terms"])
    cluster._send_user_code_by_value()
    assert cloudpickle.loads(cloudpickle.dumps(library.lock)) is library.lock
    assert b"travels" in cloudpickle.dumps(own.term)


def test_an_iteration_makes_one_collective_call_for_each_gradient_step(monkeypatch):
    calls = []
    for name in ("all_reduce", "broadcast", "all_gather", "barrier"):
        monkeypatch.setattr(torch.distributed, name, lambda *_, name=name, **__: calls.append(name))
    recipe = abreast.env.Recipe(epochs=3, minibatches=4)
    trainer = Trainer(abreast.make("cartpole", 4, "mujoco"), recipe, 0, {"global_rank": 0, "world_size": 2})
    calls.clear()
    trainer.iterate()
    assert calls == ["all_reduce"] * 12


def answer_from_a_second_device():
    with second_device():
        env = abreast.make("cartpole", 4, "mujoco", "elsewhere")
        worker = object.__new__(distributed._Rank)
        worker._trainer = Trainer(env, env.task.recipe, 0)
        answers = [worker.iterate(), worker.state(), worker.policy().state_dict()]
        assert any(isinstance(leaf, Elsewhere) for leaf in tree_leaves(worker._trainer.state()))
        assert not any(isinstance(leaf, Elsewhere) for leaf in tree_leaves(answers))
        worker._trainer.load_state(answers[1])
        worker.iterate()


@pytest.mark.slow
def test_a_worker_answers_with_nothing_that_is_on_its_device():
    """In a process of its own, since a device cannot be unregistered."""
    here = Path(__file__).parent
    code = f"import sys; sys.path += {[str(here), str(here.parent)]}; import test_workers as t; "
    subprocess.run([sys.executable, "-c", code + "t.answer_from_a_second_device()"], check=True)
