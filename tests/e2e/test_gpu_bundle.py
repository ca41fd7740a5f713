"""The checks for a real GPU, run from their bundle against the simulated one."""

import json
import re
import tarfile
from pathlib import Path

import pytest

from harness import BUILD, PYTHON, ROOT

# The limits are there for hangs, and must not end a check on a slow machine.
SIMULATED = ["--simulated", "--time-limit", "3000"]


@pytest.fixture(scope="module")
def bundle(module_lab):
    archive = module_lab.dir / "bundle.tar.gz"
    module_lab.run(ROOT / "tests/gpu/bundle", BUILD, archive)
    assert archive.stat().st_size < 60_000_000
    with tarfile.open(archive) as tar:
        assert not [member.name for member in tar if member.issym()]
    folder = module_lab.dir / "another place"
    folder.mkdir()
    module_lab.run("tar", "-C", folder, "-xf", archive)
    return folder / "lockstep-gpu"


def run_checks(lab, bundle, *arguments, prefix=(), expect=0, **env):
    env = {"PYTHON": PYTHON, "LOCKSTEP_BUILD": None} | env
    done = lab.run(*prefix, bundle / "test-gpu", *SIMULATED, *arguments, env=env, expect=None)
    logs = "".join(path.read_text()[-2000:] for path in lab.dir.glob("gpu-results/*.log"))
    assert done.returncode == expect, done.describe() + logs
    result = json.loads((lab.dir / "gpu-results/result.json").read_text())
    assert result["simulated"] and result["machine"]["card"] == "Simulated GPU"
    return done.stdout, {check["name"]: check for check in result["checks"]}


def only(*names):
    return [word for name in names for word in ("--only", name)]


def test_the_checks_without_bpf_need_no_privilege(lab, bundle):
    prefix = (
        ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if bundle.owner() == "root" else []
    )
    output, checks = run_checks(lab, bundle, prefix=prefix)
    assert {(c["part"], c["status"]) for c in checks.values()} == {
        ("library", "passed"),
        ("agent", "skipped"),
    }
    assert "no privilege" in checks["probe-counts"]["detail"]
    assert checks["graphs"]["figures"]["kernels_ours"] == 40
    assert checks["nccl"]["figures"]["ranks"] == 2
    assert checks["profiler-first"]["figures"]["library_state"] == "other subscriber"
    assert checks["library-first"]["figures"]["profiler_kernels_in_collision"] == 0
    for state in "control", "dormant", "sampled", "capturing", "after_capture":
        figure = checks["library-slowdown"]["figures"][state]
        assert figure["least"] <= figure["slowdown_percent"] <= figure["most"]
    figures = re.findall(r"^ {11}(\S+)", output, re.M)
    assert set(figures) == {"simulated"}


def test_the_checks_with_bpf(lab, bundle):
    lab.require_bpf()
    names = [
        "probe-counts",
        "whole-capture",
        "capture-in-profiler",
        "device-gauges",
        "agent-slowdown",
    ]
    _, checks = run_checks(lab, bundle, *only(*names))
    assert list(checks) == names
    assert checks["probe-counts"]["figures"]["graphs"]["apis"] == {"cuGraphLaunch": 20}
    assert checks["whole-capture"]["figures"]["kernels_under_python"]
    assert {"probes", "sampled", "capturing"} < checks["agent-slowdown"]["figures"].keys()


def test_a_faulty_cupti_fails_its_check(lab, bundle):
    _, checks = run_checks(lab, bundle, *only("eager"), expect=1, SIMGPU_FAULT="untimed")
    assert "missing from ours" in checks["eager"]["detail"]


def test_the_programs_use_only_the_bundles_libraries(lab, bundle):
    for program in (bundle / "libexec").iterdir():
        arguments = ["--library-path", bundle / "lib/system", "--list", program]
        paths = re.findall(r"=> (.*) \(0x", lab.run(bundle / "bin/ld.so", *arguments).stdout)
        assert paths and all(Path(path).is_relative_to(bundle) for path in paths)
    assert (bundle / "python/lockstep/__init__.py").exists()


def run_python(lab, code):
    env = {"PYTHONPATH": ROOT / "tests/gpu", "PYTHONDONTWRITEBYTECODE": 1}
    return json.loads(lab.run(PYTHON, "-c", code, env=env).stdout.splitlines()[-1])


def test_a_crash_or_a_hang_is_one_checks_failure(lab):
    crash, hang = run_python(
        lab,
        """if True:
        import json, main, pathlib
        here = pathlib.Path()
        cases = ("kill -KILL $$", 600), ("sleep 600", 0.1)
        outcomes = [main.run_apart(["sh", "-c", s], here, here / "log", t) for s, t in cases]
        print(json.dumps(outcomes))
        """,
    )
    assert (crash["status"], hang["status"]) == ("failed", "failed")
    assert "crashed with status -9" in crash["detail"]
    assert "did not finish" in hang["detail"]


def test_a_wrong_time_fails_the_comparison(lab):
    verdicts = run_python(
        lab,
        """if True:
        import compare, json, verdicts
        def judge(duration_ns):
            kernel = {"kind": "kernel", "name": "f(int)", "shape": [1], "duration_ns": 100_000}
            try:
                ours = kernel | {"name": "_Z1fi", "duration_ns": duration_ns}
                return compare.compare([ours], [kernel], {})
            except verdicts.Failure as failure:
                return str(failure)
        print(json.dumps([judge(110_000), judge(150_000)]))
        """,
    )
    assert verdicts == [None, "f(int) takes 150000 ns by our times, 100000 by the reference"]


def test_the_pytorch_backend_runs_on_the_cpu(lab):
    work = run_python(
        lab,
        """if True:
        import json, pathlib, torch_backend
        torch_backend.STEPS = torch_backend.WARM_UP_RUNS = 1
        backend = torch_backend.Backend(pathlib.Path.cwd(), 0, 1, "cpu")
        backend.start_profiler()
        for workload in "eager", "nccl":
            backend.prepare(workload)
        work = backend.stop_profiler()
        backend.close()
        print(json.dumps(work))
        """,
    )
    [reference] = lab.dir.glob("reference-*.json")
    names = {event.get("name") for event in json.loads(reference.read_text())["traceEvents"]}
    assert work == []
    assert {"aten::conv2d", "c10d::allreduce_", "c10d::alltoall_base_"} <= names


def test_with_no_gpu_it_says_so_and_fails(lab, bundle):
    env = {"PYTHON": PYTHON, "CUDA_VISIBLE_DEVICES": ""}
    done = lab.run(bundle / "test-gpu", "--time-limit", "3000", env=env, expect=1)
    assert re.search("no GPU to test: PyTorch .* finds no NVIDIA GPU", done.stderr)
    assert not (lab.dir / "gpu-results/result.json").exists()
