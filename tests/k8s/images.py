"""Builds the product's image and the test's own, with no network, on the bases from ./bases."""

from harness import BUILD, ROOT
from harness.paths import CACHE
from tools import call

BASES = "localhost/lockstep-test-trixie"
REPOSITORY = "localhost/lockstep"
PAUSE = f"{BASES}/pause:1"
TRAINER = f"{BASES}/trainer:1"
BUILD_PATIENCE_S = 3600


def buildah(cgroup, *arguments):
    """In the cluster's cgroup, a build ends with a run that is killed."""
    store = ["--root", CACHE / "images", "--runroot", CACHE / "images/run"]
    command = ["flock", CACHE / "images/lockstep.lock", "unshare", "--mount", "buildah", *store]
    command += ["--storage-driver", "overlay", *arguments]
    return call(*command, cgroup=cgroup, patience_s=BUILD_PATIENCE_S)


def product_options():
    """What a user's build downloads is mounted here, from what `make` has fetched."""
    mounts = {
        CACHE / "nvidia": "/root/.cache/lockstep/nvidia",
        CACHE / "npm": "/root/.cache/lockstep/npm",
        CACHE / "images/ccache": "/root/.cache/ccache",
    }
    for folder in mounts:
        folder.mkdir(exist_ok=True)
    arguments = {
        "BASE": f"{BASES}/base",
        "BUILDER": f"{BASES}/builder",
        "MAKE_ARGS": "CC=/usr/lib/ccache/gcc",
    }
    options = [f"--volume={outer}:{inner}" for outer, inner in mounts.items()]
    options += [f"--build-arg={key}={value}" for key, value in arguments.items()]
    return [*options, "-f", ROOT / "deploy/Containerfile", ROOT]


def build_all(folder, cgroup):
    """Returns the archives. The product has two releases, whose libraries differ."""
    context = folder / "context"
    context.mkdir(parents=True)
    sources = [ROOT / "tests/k8s/pause.c", ROOT / "tests/k8s/train.py"]
    sources += [ROOT / "tests/simgpu/simgpu.py", *BUILD.glob("tests/simgpu/lib*.so.*")]
    call("cp", *sources, context)
    ours = ["-f", ROOT / "tests/k8s/Containerfile", context]
    builds = {
        f"{REPOSITORY}:1": product_options(),
        f"{REPOSITORY}:2": ["--target=release-2", *ours],
        PAUSE: ["--target=pause", *ours],
        TRAINER: ["--target=trainer", *ours],
    }
    archives = [folder / f"{number}.tar" for number in range(len(builds))]
    for archive, (name, options) in zip(archives, builds.items(), strict=True):
        buildah(cgroup, "bud", "--pull-never", "--isolation=chroot", "-t", name, *options)
        buildah(cgroup, "push", name, f"docker-archive:{archive}:{name}")
    buildah(cgroup, "rmi", *builds)
    return archives
