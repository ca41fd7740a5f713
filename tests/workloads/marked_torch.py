"""PyTorch with the Python package: its own captures, then one by request, then a Trainer."""

import pickle
import select
import sys
import time

import lockstep
import torch
from lightning.pytorch import LightningModule, Trainer
from lockstep.lightning import LockstepProfiler
from marked import burn, raises_value_error, wait_for_agent

model = torch.nn.Sequential(torch.nn.Linear(8, 4), torch.nn.ReLU())
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)


def train_step():
    with lockstep.action("forward"):
        time.sleep(0.01)
        loss = model(torch.ones(2, 8)).sum()
        time.sleep(0.01)
    loss.backward()
    optimizer.step()


def own_profiler(**options):
    return torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], **options)


def assert_has_operators(profiler):
    assert any(event.name == "aten::addmm" for event in profiler.events())


def capture_beside_own_profiler():
    with own_profiler() as active:
        lockstep.start("active.json", record_shapes=True)
        train_step()
        lockstep.stop()
    assert_has_operators(active)

    with own_profiler(schedule=torch.profiler.schedule(wait=0, warmup=1, active=2)) as warming:
        lockstep.start("warming.json", record_shapes=True)
        warming.step()
        train_step()
        lockstep.stop()
    assert_has_operators(warming)

    lockstep.start("later.json", record_shapes=True)
    train_step()
    with own_profiler() as later:
        train_step()
    lockstep.stop()
    assert_has_operators(later)


class Regression(LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 1)

    def training_step(self, batch):
        burn(0.05)
        return self.layer(batch).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


def fit():
    profiler = LockstepProfiler("reports", "perf", line_count_restriction=3, dump_stats=True)
    with profiler.profile("not copied"):
        copy = pickle.loads(pickle.dumps(profiler))
    assert raises_value_error(copy.stop, "never started")
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar"], False)
    trainer = Trainer(profiler=copy, max_epochs=1, accelerator="cpu", **quiet)
    trainer.fit(Regression(), torch.utils.data.DataLoader(torch.ones(6, 8)))


def main():
    torch.set_num_threads(1)
    wait_for_agent()  # which may still be reading PyTorch's libraries
    hook = lockstep.hook_optimizer()
    options = ["record_shapes", "profile_memory", "with_flops", "with_modules"]
    lockstep.start("operators.json", **dict.fromkeys(options, True))
    train_step()
    train_step()
    lockstep.stop()
    capture_beside_own_profiler()
    assert lockstep.wait()
    print("training", flush=True)
    steps = 6
    while not select.select([sys.stdin], [], [], 0)[0]:
        train_step()
        steps += 1
    assert not torch.autograd._profiler_enabled()
    hook.remove()
    train_step()
    fit()
    print("steps", steps + 6)


if __name__ == "__main__":
    main()
