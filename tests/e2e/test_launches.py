"""Launch probes with no library: a capture counts every launch once."""

import json
import shutil
from collections import Counter

import pytest

from harness import BUILD

LAUNCHES = BUILD / "tests/launches"
DRIVERS = {
    "simulated": BUILD / "tests/simgpu",
    "nested": LAUNCHES / "nested",
}
APIS = [
    name + twin
    for name in ("cuLaunchKernel", "cuLaunchCooperativeKernel", "cuLaunchKernelEx", "cuGraphLaunch")
    for twin in ("", "_ptsz")
]
ROUNDS = 10


def expected(threads=3):
    launches = Counter()
    for turn in range(ROUNDS):
        for entry, api in enumerate(APIS):
            shape = ((turn + 1, entry + 1, 3), (32, 2, entry + 1), 16 * turn)
            key = (api, 2, *(((), (), None) if "Graph" in api else shape))
            launches[key] += threads
    return launches


def captured(lab):
    lab.ingest()
    return Counter(
        (
            event["name"],
            event["args"]["stream handle"],
            tuple(event["args"].get("grid", ())),
            tuple(event["args"].get("block", ())),
            event["args"].get("shared memory"),
        )
        for event in lab.trace("job").select(ph="X", cat="cuda_driver")
    )


@pytest.mark.parametrize(
    ("driver", "flags"),
    [("simulated", []), ("real", []), ("nested", []), ("real", ["--perf-uprobes"])],
)
def test_capture_is_exact_from_the_first_launch(lab, request, driver, flags):
    folder = DRIVERS.get(driver) or request.getfixturevalue("real_libcuda").parent
    env = {"LD_LIBRARY_PATH": folder}
    group = lab.cgroup()
    agent = lab.agent("--capture", *flags, cgroup=group, job="job", env=env)
    lab.run(LAUNCHES / "launcher", ROUNDS, env=env)  # out of scope
    lab.run(LAUNCHES / "launcher", ROUNDS, cgroup=group, env=env)
    agent.stop()

    assert captured(lab) == expected()
    profile = lab.profile("job", type="launch")
    assert profile.total == expected().total()
    assert profile.under("launch_rounds").total == profile.total
    assert not [name for name in lab.losses("job") if "launch" in name]


def test_driver_is_found_ahead_through_the_programs_runpath(lab):
    group, program = lab.cgroup(), LAUNCHES / "launcher-runpath"
    agent = lab.agent("--capture", cgroup=group, job="job", gpu_file=program)
    lab.run(program, ROUNDS, cgroup=group)
    agent.stop()
    assert captured(lab) == expected()


def test_driver_that_could_not_be_foreseen_is_reported(lab):
    group = lab.cgroup()
    agent = lab.agent("--capture", cgroup=group, job="job")
    lab.run(LAUNCHES / "launcher-runpath", ROUNDS, cgroup=group)
    agent.stop()
    assert captured(lab) <= expected()
    assert "launches_unprobed" in lab.losses("job")


def test_two_running_containers_from_one_image_count_each_launch_once(lab):
    lab.require_bpf()
    image, group, containers = lab.dir / "image", lab.cgroup(), []
    image.mkdir()
    shutil.copy(DRIVERS["simulated"] / "libcuda.so.1", image)
    script = 'mount -t overlay overlay -o "lowerdir=$1:$2" "$3" && exec "$4" "$5" wait'
    for name in "ab":
        layer, view = lab.dir / f"layer-{name}", lab.dir / f"view-{name}"
        layer.mkdir()
        view.mkdir()
        argv = ["unshare", "--mount", "--pid", "--fork", "sh", "-c", script, "sh"]
        argv += [image, layer, view, LAUNCHES / "launcher", ROUNDS]
        if name == "a" and lab.run(*argv[:-2], "true", "", expect=None).returncode:
            pytest.skip("needs overlayfs, and mount and PID namespaces")
        containers.append(lab.spawn(*argv, cgroup=group, env={"LD_LIBRARY_PATH": view}))
        containers[-1].wait_for_output("loaded")
    agent = lab.agent("--capture", cgroup=group, job="job")
    for container in containers:
        container.send()
        container.wait()
    agent.stop()
    assert captured(lab) == expected(threads=6)


def test_requested_capture_is_exact_for_a_process_that_has_yet_to_load_cuda(lab):
    group = lab.cgroup()
    agent = lab.agent(cgroup=group, job="job", gpu_window="0s", log_level="debug")
    argv = ["sh", "-c", 'read go; exec "$@"', "sh", LAUNCHES / "launcher", ROUNDS]
    waiting = lab.spawn(*argv, cgroup=group, env={"LD_LIBRARY_PATH": DRIVERS["simulated"]})
    request = {"version": 1, "id": "late", "pids": [waiting.pid], "until_stopped": True}
    (lab.dir / "request").write_text(json.dumps(request | {"wait": 30}))
    (lab.dir / "request").rename(lab.data / "control/request.json")
    agent.wait_for(lambda: f"in process {waiting.pid}" in agent.stderr, "the probes")
    waiting.send()
    waiting.wait()
    agent.stop()
    # The forked child is no target.
    assert captured(lab) == expected(threads=2)


def test_capture_without_libcuda_says_so_once(lab):
    group = lab.cgroup()
    agent = lab.agent("--capture", cgroup=group, job="job")
    lab.run("true", cgroup=group)
    agent.stop()
    assert agent.stderr.count("no process loaded libcuda.so.1") == 1
