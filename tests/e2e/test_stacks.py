"""Native stacks through the real agent. The programs and their call graphs are in tests/stacks."""

import re
import shutil
import struct
from pathlib import Path

import pytest

from harness import BUILD

FIXTURES = BUILD / "tests" / "stacks"
SCENES = FIXTURES / "scenes"
LIBRARIES = 300
CPU_MS = 300
ENOUGH = 30  # samples, of about 300 for each scene

ENTER_CONTAINER = """
mount -t tmpfs none "$0/scratch" && cd "$0/scratch" && mkdir upper work root &&
mount -t overlay none -o "lowerdir=$0/image,upperdir=upper,workdir=work" root &&
exec chroot root "$@"
"""


def copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)
    return target


class Stage:
    """One agent; each scene is a job of its own."""

    def __init__(self, lab):
        self.lab = lab
        self.cgroup = lab.cgroup()
        self.agent = lab.agent(cgroup=self.cgroup, hz=999)

    def play(self, job, *argv):
        """The process outlives the agent, whose work on it may lag on a busy machine."""
        env = {"SCENES_CPU_MS": str(CPU_MS), "SCENES_LINGER": "1", "LOCKSTEP_JOB": job}
        self.lab.spawn(*argv, cgroup=self.cgroup, env=env).wait_for_output("^played$")
        # Otherwise one scene's large stacks could leave the ring no room for the next one's.
        state = Path(f"/proc/{self.agent.pid}/stat")
        self.agent.wait_for(lambda: ") S " in state.read_text(), "reading every sample")

    def finish(self):
        self.agent.stop()
        self.lab.ingest()
        return self.lab


def with_damaged_cfi(library):
    """Points every row of the search table far outside the file."""
    data = bytearray(library.read_bytes())
    table = data.index(b"\x01\x1b\x03\x3b", 0x2000)
    for row in range(struct.unpack_from("<I", data, table + 8)[0]):
        struct.pack_into("<i", data, table + 16 + 8 * row, 0x7FFFFFF0)
    library.write_bytes(data)
    return library


@pytest.fixture(scope="module")
def played(new_lab):
    stage = Stage(new_lab())
    folder = stage.lab.dir
    for scene in ("ordinary", "clocks", "bare", "generated", "thread", "forks"):
        stage.play(scene, SCENES, scene)
    stage.play("pointers", FIXTURES / "scenes-frame-pointers", "deep", 20)
    stage.play("deep", SCENES, "deep", 500)
    copies = [copy(FIXTURES / "libskewed.so", folder / f"lib{i}.so") for i in range(LIBRARIES)]
    stage.play("many", SCENES, "libraries", *copies)
    damaged = with_damaged_cfi(copy(FIXTURES / "libfull.so", folder / "libdamaged.so"))
    stage.play("damaged", SCENES, "libraries", damaged)
    stage.play("too-deep", SCENES, "deep", 20000)  # last: its samples may fill the ring
    return stage.finish()


def assert_whole(profile, *frames):
    assert profile.total >= ENOUGH, profile
    assert profile.whole().under(*frames).total == profile.total, profile.where(
        lambda stack: stack.truncated or not stack.has(*frames)
    )


def test_cfa_expressions_and_signal_frames(played):
    profile = played.profile("ordinary")
    assert_whole(profile.under("realigned"), "_start", "main", "ordinary", "realigned")
    assert_whole(profile.under("on_signal"), "_start", "ordinary", "[signal]", "on_signal")


def test_vdso(played):
    profile = played.profile("clocks").under("clocks")
    assert_whole(profile, "_start", "main", "clocks")
    assert profile.under("clock_gettime", re.compile(r"clock_gettime|\[vdso\]"))


def test_threads_and_forked_children_reach_their_roots(played):
    assert_whole(played.profile("thread").at("spin"), "in_thread", "play")
    children = played.profile("forks").at("spin")
    assert_whole(children.under("main"), "_start", "forking_thread", "in_child")
    assert_whole(children.where(lambda stack: not stack.has("main")), "forking_thread", "in_child")


def test_frame_pointers_without_cfi(played):
    assert_whole(played.profile("pointers").at("spin"), "_start", "main", *["recurse"] * 20)


def test_scanned_callers_are_marked_and_right(played):
    profile = played.profile("bare").at(re.compile("^bare_"))
    callers = [("play", "bare", f"calls_{how}_[s]") for how in ("directly", "indirectly")]
    right = profile.whole().where(lambda stack: stack.user_frames[-4:-1] in callers)
    assert profile.total >= ENOUGH
    assert right.total >= 0.99 * profile.total, profile


def test_generated_code_has_a_frame_and_callers(played):
    profile = played.profile("generated").at("[generated code]")
    assert_whole(profile, "_start", "generated", "calls_indirectly_[s]")
    assert not profile.under("decoy_kernel")


def test_deep_recursion_is_whole_or_marked(played):
    assert_whole(played.profile("deep").at("spin"), "_start", "deep", *["recurse"] * 500)
    too_deep = played.profile("too-deep").at("spin")
    assert too_deep.total > 0
    assert not too_deep.whole()


def test_300_libraries_with_skewed_segments(played):
    calls = ["library_entry", "library_inner", "void space::work<int>(void (*)())"] * LIBRARIES
    assert_whole(played.profile("many").at("spin"), "_start", "main", *calls)


def test_a_damaged_file_is_counted(played):
    assert played.profile("damaged").at("spin").total >= ENOUGH
    assert "stacks_damaged" in played.losses("damaged")


@pytest.fixture(scope="module")
def contained(new_lab):
    """Scenes in their own mount and PID namespaces, on overlayfs."""
    lab = new_lab()
    lab.require_bpf()
    image = lab.dir / "image"
    (lab.dir / "scratch").mkdir()
    (image / "tmp").mkdir(parents=True)
    copy(SCENES, image / "scenes")
    for needed in re.findall(r"(/\S+) \(0x", lab.run("ldd", SCENES).stdout):
        copy(needed, image / Path(needed).relative_to("/"))
    enter = ["unshare", "--mount", "--pid", "--fork", "sh", "-c", ENTER_CONTAINER, lab.dir]
    trial = lab.run(*enter, "/scenes", expect=None)
    if trial.returncode != 2:
        pytest.skip(f"needs namespaces and overlayfs: {trial.stderr.strip()}")

    notes = lab.run("readelf", "-n", FIXTURES / "libfull.so").stdout
    head, tail = re.search(r"Build ID: (\w\w)(\w+)", notes).groups()
    copy(FIXTURES / "libfull.debug", image / f"usr/lib/debug/.build-id/{head}/{tail}.debug")
    copy(FIXTURES / "libfull-linked.so", image / "libdebugged.so")
    copy(FIXTURES / "libplain-linked.so", image / "libescaping.so")
    (image / "libplain.debug").symlink_to(FIXTURES / "libplain.debug")

    stage = Stage(lab)
    stage.play("debugged", *enter, "/scenes", "libraries", "/libdebugged.so")
    stage.play("escaping", *enter, "/scenes", "libraries", "/libescaping.so")
    stage.play("mapped", *enter, "/scenes", "generated", "jit: kernel")
    return stage.finish()


def test_debug_file_inside_a_container(contained):
    assert_whole(contained.profile("debugged").at("spin"), "_start", "main", "library_inner")


def test_a_link_cannot_lead_out_of_a_container(contained):
    profile = contained.profile("escaping").at("spin")
    assert_whole(profile, "main", "library_entry", re.compile(r"^unk_libescaping\.so@0x"))
    assert not profile.under("library_inner")


def test_perf_map_by_the_pid_inside_a_container(contained):
    assert_whole(contained.profile("mapped").at("jit: kernel"), "main", "calls_indirectly")


def test_attaching_after_a_library_was_replaced(lab):
    library = copy(FIXTURES / "libfull.so", lab.dir / "lib.so")
    env = {"SCENES_CPU_MS": str(CPU_MS), "SCENES_PAUSE": "1"}
    workload = lab.spawn(SCENES, "libraries", library, env=env)
    workload.wait_for_output("^loaded$")
    copy(FIXTURES / "libother.so", lab.dir / "new.so").rename(library)
    agent = lab.agent(cgroup=workload.cgroup, job="replaced", hz=999)
    workload.send()
    workload.wait()
    agent.stop()
    lab.ingest()
    assert_whole(lab.profile("replaced").at("spin"), "_start", "main", "library_inner")
