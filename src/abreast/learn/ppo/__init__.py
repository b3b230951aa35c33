"""PPO's update, compiled for the CPU. It has the mathematics of RSL-RL's PPO, and is tested against that.

Start at `update.py`, which is the algorithm. It runs the stages of one kernel:

| File | What it traces |
|---|---|
| `advantages.py` | The critic's values, the observations' moments, and the advantages |
| `gradients.py` | A minibatch's gradient, from the passes in `passes.py` and the losses in `losses.py` |
| `schedule.py` | The adaptive learning rate |
| `adam.py`, `muon.py` | The optimiser's step |

`layout.py` and `arrays.py` say where everything lies in memory, `stages.py` compiles and runs the stages,
`networks.py` shows the weights to torch, and `state.py` stores them.
"""

from abreast.learn.ppo.batch import Batch
from abreast.learn.ppo.networks import Actor
from abreast.learn.ppo.update import PPO

__all__ = ["PPO", "Actor", "Batch"]
