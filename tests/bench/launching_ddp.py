"""ddp.py, whose layers also launch kernels on the simulated GPU, as if they ran there."""

import ddp

from simgpu import Gpu

KERNELS_PER_LAYER = 8


def make_launching_model(make_model=ddp.make_model):
    model, gpu = make_model(), Gpu()

    def launch(layer, *_):
        for _ in range(KERNELS_PER_LAYER):
            gpu.launch(type(layer).__name__)

    for layer in model.modules():
        layer.register_forward_hook(launch)
    return model


if __name__ == "__main__":
    ddp.make_model = make_launching_model
    ddp.main()
