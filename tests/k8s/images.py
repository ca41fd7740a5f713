"""Builds the product's image and the test's own, with no network, on the bases from ./bases."""

from harness import BUILD, ROOT
from harness.paths import CACHE
from tools import call

BASES = "localhost/lockstep-test"
REPOSITORY = "localhost/lockstep"
PAUSE = f"{BASES}/pause:1"
TRAINER = f"{BASES}/trainer:1"
BUILD_PATIENCE_S = 3600


def buildah(*arguments):
    store = ["--root", CACHE / "images", "--runroot", CACHE / "images/run"]
    command = ["buildah", *store, "--storage-driver", "overlay", *arguments]
    lock = CACHE / "images/lockstep.lock"
    return call("flock", lock, "unshare", "--mount", *command, patience_s=BUILD_PATIENCE_S)


def build(name, file, context, *options):
    buildah("bud", "--pull-never", "--isolation=chroot", "-t", name, "-f", file, *options, context)


def build_product(name):
    """The downloads that a user's build makes are mounted from what `make` has fetched."""
    (CACHE / "images/ccache").mkdir(exist_ok=True)
    mounts = {
        CACHE / "nvidia": "/root/.cache/lockstep/nvidia",
        CACHE / "images/ccache": "/root/.cache/ccache",
    }
    arguments = {
        "BASE": f"{BASES}/base",
        "BUILDER": f"{BASES}/builder",
        "MAKE_ARGS": "CC=/usr/lib/ccache/gcc",
    }
    options = [f"--volume={outer}:{inner}" for outer, inner in mounts.items()]
    options += [f"--build-arg={key}={value}" for key, value in arguments.items()]
    build(name, ROOT / "deploy/Containerfile", ROOT, *options)


def build_all(folder):
    """Returns the archives. The product has two releases, whose libraries differ."""
    context = folder / "context"
    context.mkdir(parents=True)
    sources = [ROOT / "tests/k8s/pause.c", ROOT / "tests/k8s/train.py"]
    sources += [ROOT / "tests/simgpu/simgpu.py", *BUILD.glob("tests/simgpu/lib*.so.*")]
    call("cp", *sources, context)
    targets = {f"{REPOSITORY}:2": "release-2", PAUSE: "pause", TRAINER: "trainer"}
    build_product(f"{REPOSITORY}:1")
    for name, target in targets.items():
        build(name, ROOT / "tests/k8s/Containerfile", context, f"--target={target}")
    archives = []
    for name in [*targets, f"{REPOSITORY}:1"]:
        archives.append(folder / f"{len(archives)}.tar")
        buildah("push", name, f"docker-archive:{archives[-1]}:{name}")
        buildah("rmi", name)
    return archives
