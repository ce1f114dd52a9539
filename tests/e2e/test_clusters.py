"""Builds through a cache: first the workers' own part with no engine, then on Slurm, Dask and Ray.

They are in one file to share a cache and the workers' stores, as copying the toolchain is slow.
"""

import json
import os
import re
import shutil
import signal
import sys
import tempfile
from collections import Counter
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import pytest

pytest.importorskip("cryptography")

from flakemill import FlakemillError, read_records
from flakemill.host import nix
from flakemill.host.builds import building
from flakemill.host.builds.this_machine import Settings
from flakemill.host.cluster import driver, engines
from flakemill.host.cluster.cache import Cache, hash_of
from flakemill.host.cluster.settings import Cluster
from flakemill.host.handover import copy_by_workers
from flakemill.results.integrity import check, files_in
from support.bucket import SECRET, Bucket
from support.clusters import DASK, PATIENCE, RAY, InTurn, child_of, closed_namespace, pinned
from support.machines import run, wait_for
from support.project import Project

CLEAN = """
import os
from flakemill import keep, read_records, write_records
write_records("part.parquet", keep(read_records(os.environ["dataset"]), lambda it: it["n"] != 1, "one"))
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A user's home, a cache, a node's disk, and a folder that steps can see as /gate."""
    folder = tmp_path_factory.mktemp("site")
    (folder / "gate").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(folder / "config"))
        patch.setenv("NIX_CONFIG", f"{os.environ['NIX_CONFIG']}\nextra-sandbox-paths = /gate={folder}/gate\n")
        (folder / "config/flakemill").mkdir(parents=True)
        common = f'cache = "{folder}/cache"\nscratch = "{folder}/scratch"'
        (folder / "config/flakemill/config.toml").write_text(
            f'[clusters.slurm]\n{common}\nworkers = 2\npartition = "main"\nmemory = "1GB"\ntime = "30"\n'
            f'[clusters.wrong]\n{common}\npartition = "absent"\n'
            f'[clusters.two-nodes]\n{common}\non = "{RAY}"\n'
            f'[clusters.small]\non = "{DASK}"\nscratch = "{folder}/small"\n'
        )
        yield folder
    shutil.rmtree(folder)


@pytest.fixture
def in_turn(site, monkeypatch):
    """Builds with no engine. Returns the plan, and the labels of the tasks that were tried."""

    def build(project, *names, out=None):
        engine = build.engine = InTurn()
        monkeypatch.setattr(engines, "started", lambda _: nullcontext(engine))
        plan = building.planned(project.folder, names, None, None, for_workers=True)
        copies = [partial(copy_by_workers.write, plan.nodes[plan.targets[0]].path, str(out))] if out else []
        cache, where = Cache(str(site / "cache")), Cluster(scratch=str(site / "scratch"))
        driver.build_on(where, project.folder, plan, cache, Settings(), copies)
        return plan, engine.labels

    return build


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def entry_file(site, path):
    return site / "cache" / f"{hash_of(path)}.narinfo"


def field(site, path, name):
    return re.search(f"(?m)^{name}: (.*)", entry_file(site, path).read_text())[1]


def contents(folder):
    return {name: path.read_bytes() for name, path in files_in(folder).items()}


def data_left_in(scratch):
    return [it.name for it in scratch.glob("*/*/store/nix/store/*") if re.search("shard|source-", it.name)]


def copying(name, src, commands="cp $dataset/* ."):
    return f"""datasets.{name} = {{ {src} prepare = {{
      shards = "files"; drop = [ "*" ]; commands = ''{commands}''; }}; }};"""


def three_files(folder, nonce):
    return pinned(folder, {f"{n}.jsonl": lines({"n": n, "text": nonce}) for n in range(3)})


@pytest.mark.current_nix
def test_workers_make_what_this_machine_makes_and_each_uses_the_others_results(
    project, site, in_turn, tmp_path, nonce
):
    # The second shard drops a record, and the last has a narrower schema, which gathering has to widen.
    records = [[{"n": 0, "text": nonce}], [{"n": 1, "text": nonce}, {"n": 2, "text": "é"}], [{"n": 3}]]
    src = pinned(tmp_path / "corpus", {f"{n}-{nonce}.jsonl": lines(*each) for n, each in enumerate(records)})
    project.write("clean/clean.py", CLEAN)
    project.declare(
        f"""datasets.clean = {{ {src} prepare = {{
          directoryPath = ./clean; drop = [ "*.parquet" ];
          shards = "files"; commands = "python clean.py # é \\"\\\\"; }}; }};
        {copying("last", 'src.from = "clean";', "cp $dataset/part.parquet .")}
        datasets.both = {{ src.from = [ "clean" "last" ]; checks.minRows = 6; }};
        {copying("more", 'src.from = "last";', "cp $dataset/part.parquet .")}"""
    )
    plan, _ = in_turn(project, "last", out=tmp_path / "by-workers")
    made = [path for task in plan.nodes["datasets.clean"].work.tasks for path in task.outputs]
    made += [path for task in plan.nodes["datasets.last"].work.tasks for path in task.outputs]
    sources = [it["storePath"] for it in plan.nodes["datasets.clean"].downloads]
    assert nix.missing(made + sources) == {*made, *sources}
    assert not any(entry_file(site, path).exists() for path in sources)
    assert data_left_in(site / "scratch") == []
    assert in_turn(project, "last")[1] == []
    made.insert(0, in_turn(project, "both")[0].nodes["datasets.both"].path)

    shown = json.loads(project.flakemill("show", "last", "--cache", site / "cache", "--json").stdout)
    assert (shown["counts"]["rows"], list(shown["upstream"])) == (3, ["clean"])
    assert "last" in project.flakemill("show", "last").stdout

    # Any Nix can take them, given the key.
    key = (site / "config/flakemill/cache-key.pub").read_text()
    other = ["nix", "copy", "--from", f"file://{site}/cache", "--to", tmp_path / "store", made[-1]]
    assert "signature" in project.run(*other, ok=False).stderr
    project.run(*other, "--trusted-public-keys", key)

    project.build("last", "-j", "2", "--out", tmp_path / "by-us")
    project.build("both")
    for path in made:
        assert run("nix-store", "--query", "--hash", path).strip() == field(site, path, "NarHash")
        references = sorted(Path(it).name for it in run("nix-store", "--query", "--references", path).split())
        assert references == field(site, path, "References").split()
    assert contents(tmp_path / "by-workers") == contents(tmp_path / "by-us")
    assert [record["n"] for record in read_records(tmp_path / "by-workers")] == [0, 2, 3]

    project.build("more", "-j", "2", "--cache", site / "cache")
    assert in_turn(project, "more")[1] == []


def test_this_machine_takes_results_from_the_cache_and_gc_frees_it(project, site, in_turn, tmp_path, nonce):
    declared = copying("demo", pinned(tmp_path / "corpus", {"a.jsonl": lines({"text": nonce})}))
    project.declare(declared)
    old = in_turn(project, "demo")[0].nodes["datasets.demo"]
    shutil.move(tmp_path / "corpus", tmp_path / "moved")
    no_sandbox = {"NIX_CONFIG": f"{os.environ['NIX_CONFIG']}\nsandbox-paths = {tmp_path}/absent"}
    done = project.flakemill("build", "demo", "--cache", site / "cache", env=no_sandbox)
    assert "building" not in done.stderr and done.stdout.strip() == old.path
    assert list(read_records(project.folder / "result")) == [{"text": nonce}]

    colleague = Project(tmp_path / "colleague", project.library)
    colleague.declare(declared)
    in_turn(colleague, "demo")
    for each in project, colleague:
        each.declare(declared.replace("cp $dataset", "cp -- $dataset"))
    free = ["gc", "--cache", site / "cache", "--json"]
    assert json.loads(project.flakemill(*free).stdout)["paths"] == []
    archive = site / "cache" / field(site, old.path, "URL")
    planned = json.loads(colleague.flakemill(*free, "--dry-run").stdout)
    assert planned["paths"] == sorted([old.path, *old.work.parts.values()])
    assert archive.exists()
    assert json.loads(colleague.flakemill(*free).stdout) == planned
    assert not archive.exists()
    assert not entry_file(site, old.path).exists()


def test_a_machine_without_a_sandbox_builds_what_the_cache_lacks(project, site, tmp_path, nonce):
    project.declare(f'datasets.demo.prepare = {{ commands = "echo {nonce} > a"; drop = [ "a" ]; }};')
    project.nix("build", "--no-link", ".#_flakemill.environment.core")
    no_sandbox = {"NIX_CONFIG": f"{os.environ['NIX_CONFIG']}\nsandbox-paths = {tmp_path}/absent"}
    result = project.build("demo", "--cache", site / "cache", env=no_sandbox)
    assert result == project.path_of("unsandboxed.datasets.demo")


def test_a_script_that_fails_is_shown_once_and_the_other_shards_finish(
    project, site, in_turn, tmp_path, nonce, capfd
):
    commands = "echo looking at $shard; test ! -e $dataset/1.jsonl; cp $dataset/* ."
    project.declare(copying("demo", three_files(tmp_path / "corpus", nonce), commands))
    with pytest.raises(FlakemillError, match="1 of the tasks failed"):
        in_turn(project, "demo")
    said = capfd.readouterr().err
    assert re.search(r"error: datasets.demo, shard 1_jsonl-\w+, on .*\n(.*\n)*  looking at 1_jsonl", said)
    assert "datasets.demo: 2/3 shards done, 0 running, 1 failed" in said
    assert max(Counter(in_turn.engine.labels).values()) == 1
    with pytest.raises(FlakemillError):
        in_turn(project, "demo")
    assert [label.partition("_")[0] for label in in_turn.engine.labels][:-1] == ["datasets.demo, shard 1"]


def test_nothing_damaged_or_unsigned_passes_for_a_result(project, site, in_turn, tmp_path, nonce, capfd):
    src = pinned(tmp_path / "corpus", {f"{n}.jsonl": lines({"n": n, "text": nonce}) for n in range(2)})
    project.declare(copying("demo", src))
    first, second = in_turn(project, "demo")[0].nodes["datasets.demo"].work.parts.values()
    signed = entry_file(site, first).read_text()

    entry_file(site, first).write_text(re.sub(r"Sig: \S+?:", "Sig: a-stranger:", signed))
    with pytest.raises(FlakemillError, match="signed by a-stranger, a key that you do not trust"):
        in_turn(project, "demo")

    swapped = signed
    for name in "URL", "NarHash", "NarSize":
        entry_file(site, first).write_text(signed)
        swapped = swapped.replace(f": {field(site, first, name)}\n", f": {field(site, second, name)}\n")
    for text in swapped, signed[: signed.index("Sig")]:
        entry_file(site, first).write_text(text)
        assert in_turn(project, "demo")[1][0].startswith("datasets.demo, shard 0")
        assert f"NarHash: {field(site, first, 'NarHash')}" in signed

    other = (site / "cache" / field(site, second, "URL")).read_bytes()
    for wrong in other, other[:-30]:
        (site / "cache" / field(site, first, "URL")).write_bytes(wrong)
        with pytest.raises(FlakemillError):
            in_turn(project, "demo", out=tmp_path / "out")
        assert "damaged or altered" in capfd.readouterr().err
        assert not (tmp_path / "out").exists()
        in_turn(project, "demo")
    in_turn(project, "demo", out=tmp_path / "out")
    assert [record["n"] for record in read_records(tmp_path / "out")] == [0, 1]


@pytest.fixture(scope="module")
def space(site):
    # Short, as it holds sockets.
    with tempfile.TemporaryDirectory() as folder:
        env = Bucket("http://127.0.0.1:5000", site).env | {"XDG_CACHE_HOME": f"{folder}/home"}
        with closed_namespace(Path(folder), env) as space:
            yield space


@pytest.fixture
def inside(space, project):
    """Starts flakemill in the cluster's network."""

    def start(*arguments):
        command = space.command(sys.executable, "-m", "flakemill", *arguments, cwd=project.folder)
        return project.start(*command, env=space.env)

    return start


def finished(process, status=0):
    stdout, stderr = process.communicate(timeout=PATIENCE * 2)
    assert (process.returncode, "Traceback" in stderr) == (status, False), stdout + stderr
    return stdout, stderr


class Gate:
    """Each run of a shard leaves a file, and waits until it may end."""

    def __init__(self, site, nonce):
        self._folder = site / "gate" / nonce
        self._folder.mkdir()
        self._folder.chmod(0o777)
        self.commands = (
            f"n=$(basename $dataset/* .jsonl); mktemp /gate/{nonce}/ran-$n-XXXXXX; "
            f"until test -e /gate/{nonce}/open-$n; do sleep 0.1; done; cp $dataset/* ."
        )

    def runs(self):
        return Counter(int(file.name.split("-")[1]) for file in self._folder.glob("ran-*"))

    def wait_for_runs(self, count, driver):
        wait_for(lambda: self.runs().total() >= count or driver.poll() is not None, PATIENCE)
        assert driver.poll() is None, driver.communicate()

    def open(self, *shards):
        for shard in shards:
            (self._folder / f"open-{shard}").touch()


@pytest.fixture(scope="module")
def slurm(space):
    pytest.importorskip("dask_jobqueue")
    space.start_slurm()
    return lambda: space.run("squeue", "--noheader", "--format=%i").split()


def test_on_slurm_a_killed_worker_or_driver_loses_only_running_tasks(
    project, site, space, slurm, inside, tmp_path, nonce
):
    gate = Gate(site, nonce)
    project.declare(copying("demo", three_files(tmp_path / "corpus", nonce), gate.commands))
    first = inside("build", "demo", "--on", "slurm")
    gate.wait_for_runs(2, first)
    early = min(gate.runs())
    gate.open(early)
    gate.wait_for_runs(3, first)

    script = space.run("scontrol", "write", "batch_script", slurm()[0], "-")
    address = re.search(r"tls://\S+", script)[0]
    assert "#SBATCH -p main" in script
    no_certificate = f"import distributed; distributed.Client('{address.replace('tls', 'tcp')}', timeout=1)"
    assert space.start(sys.executable, "-c", no_certificate).wait() != 0

    space.run("scancel", "--full", "--signal=KILL", slurm()[0])
    gate.wait_for_runs(4, first)  # in the job that replaces it
    os.kill(child_of(first), signal.SIGKILL)
    first.communicate()
    gate.open(0, 1, 2)
    wait_for(lambda: not slurm(), PATIENCE)

    said = finished(inside("build", "demo", "--on", "slurm", "--out", tmp_path / "out"))[1]
    assert gate.runs()[early] == 1
    assert "datasets.demo: 3/3 shards done, 0 running, 0 failed" in said
    assert [record["n"] for record in read_records(tmp_path / "out")] == [0, 1, 2]
    wait_for(lambda: not slurm(), PATIENCE)

    key = (site / "config/flakemill/cache-key").read_text().partition(":")[2][:40]
    logs = [file.read_text() for file in (space.folder / "home/flakemill/slurm").glob("*/*.err")]
    entries = [file.read_text() for file in (site / "cache").glob("*.narinfo")]
    assert logs
    assert not any(secret in text for secret in (key, SECRET) for text in [script, said, *logs, *entries])


def test_ctrl_c_cancels_the_slurm_jobs(project, site, slurm, inside, tmp_path, nonce):
    gate = Gate(site, nonce)
    project.declare(copying("demo", three_files(tmp_path / "corpus", nonce), gate.commands))
    build = inside("build", "demo", "--on", "slurm", "--workers", "3")  # one more than there is room for
    gate.wait_for_runs(1, build)
    assert next(line for line in build.stderr if re.search(r"0/3 shards done, [12] running", line))
    assert len(slurm()) == 3
    os.kill(child_of(build), signal.SIGINT)
    finished(build, 130)
    wait_for(lambda: not slurm(), PATIENCE)


def test_doctor_checks_a_slurm_node(slurm, inside):
    found = json.loads(finished(inside("doctor", "--on", "slurm", "--json"))[0])
    assert [found[name]["status"] for name in ("worker", "nix", "sandbox", "cache")] == ["ok"] * 4
    assert "invalid partition" in finished(inside("doctor", "--on", "wrong"), 1)[0]


def test_on_dask_a_corpus_three_times_the_workers_disk_goes_through_a_bucket(
    project, site, space, inside, in_turn, tmp_path, nonce
):
    room, disk = 10 << 20, site / "small"
    space.start(sys.executable, "-m", "moto.server", "--host=127.0.0.1")
    space.start_dask([])
    files = {
        f"{file:02}.jsonl": lines(*({"n": file * 100 + n, "text": nonce * 1000} for n in range(100)))
        for file in range(20)
    }
    tiny = pinned(tmp_path / "tiny", {"a.jsonl": lines({"text": nonce})})
    assert sum(map(len, files.values())) > 3 * room
    project.declare(
        f"""datasets.tiny = {{ {tiny} shuffle = {{ }}; }};
        datasets.mixed = {{ {pinned(tmp_path / "corpus", files)} shuffle.shards = 8; }};
        datasets.large.prepare = {{
          drop = [ "*" ]; commands = "head -c {2 * room} /dev/zero > {nonce}"; }};"""
    )
    # The worker starts with the toolchain, so the bucket needs only its entries. That spares moto 200 MB.
    in_turn(project, "tiny")
    disk.mkdir()
    space.run("mount", "-t", "tmpfs", "-o", "size=2G", "tmpfs", disk)
    space.run("sh", "-c", f"cd {site}/scratch && cp -a --parents */0 {disk}")
    used = int(space.run("df", "--output=used", "--block-size=1", disk).split()[1])
    space.run("mount", "-o", f"remount,size={used + room}", disk)
    space.wait_for_port(5000)

    def s3(calls):
        space.run(sys.executable, "-c", f"import s3fs; s3 = s3fs.S3FileSystem(); {calls}")

    s3(f"s3.mkdir('corpus'); s3.put('{site}/cache/*.narinfo', 'corpus/cache/')")
    build = partial(inside, "build", "--on", "small", "--cache", "s3://corpus/cache")
    finished(build("mixed", "--out", "s3://corpus/out"))
    s3(f"s3.get('corpus/out', '{tmp_path}/out', recursive=True)")
    assert check(tmp_path / "out") == ([], [], [])
    order = [record["n"] for record in read_records(tmp_path / "out")]
    assert order != sorted(order) == list(range(2000))

    assert "The disk is full" in finished(build("large"), 1)[1]
    assert "has no manifest" in finished(inside("show", "large", "--cache", "s3://corpus/cache"), 1)[1]


def test_on_ray_a_gpu_step_finds_its_node_and_a_killed_worker_is_replaced(
    project, site, space, inside, tmp_path, nonce
):
    space.start_ray_node(
        "--head",
        "--include-dashboard=false",
        "--no-monitor",
        f"--temp-dir={space.folder}/ray",
        "--ray-client-server-port=10001",
    )
    # Only this node has the feature, so a task on the other would be refused.
    space.env["NIX_CONFIG"] = os.environ["NIX_CONFIG"] + "extra-system-features = cuda\n"
    space.start_ray_node("--address=10.99.0.1:6379", "--num-gpus=1")
    del space.env["NIX_CONFIG"]
    space.wait_for_port(10001)
    gate = Gate(site, nonce)
    project.declare(
        copying("demo", three_files(tmp_path / "corpus", nonce), gate.commands)
        + """trainings.model = {
          GPU = "cuda"; copyDatasets = [ "demo" ]; drop = [ "all" ];
          commands = "cat inputs/demo/*/*/* > all"; };"""
    )
    build = inside("build", "model", "--on", "two-nodes", "--out", tmp_path / "out")
    gate.wait_for_runs(2, build)
    processes = space.run("ps", "-e", "-o", "pid=,args=")
    space.run("sh", "-c", "kill -KILL " + re.search(r"(\d+) ray::_perform", processes)[1])
    gate.wait_for_runs(3, build)
    gate.open(0, 1, 2)
    finished(build)
    assert sorted(gate.runs().values()) == [1, 1, 2]
    assert (tmp_path / "out/all").read_text() == lines(*({"n": n, "text": nonce} for n in range(3)))
