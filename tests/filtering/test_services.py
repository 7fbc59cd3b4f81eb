"""Against a real Slurm and a real S3-compatible server, which these tests start and stop.

They are opt-in, and need root and both extras. Servers and clients run in namespaces of their own,
whose only network is loopback and whose processes all end with the test. Debian's packages start
their own services on a machine with systemd, so install them in a container:

    apt-get install --no-install-recommends slurmctld slurmd slurm-client munge iproute2
    micromamba create -p /tmp/seaweedfs -c conda-forge seaweedfs
    export PATH=$PATH:/tmp/seaweedfs/bin TORCHMEDIEVAL_TEST_SERVICES=1
    pytest tests/filtering/test_services.py
"""

import json
import os
import shutil
import subprocess
import sys
import time

import pytest

from tests.filtering.shards import contents, records, write

pytestmark = pytest.mark.skipif(
    not os.environ.get("TORCHMEDIEVAL_TEST_SERVICES"),
    reason="TORCHMEDIEVAL_TEST_SERVICES is not set",
)

# With 127.0.0.1 as the only address, glibc tells Slurm that there is no IPv4 at all.
SET_UP = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && hostname localhost"
SLURM_CONF = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={0}/munge.socket
StateSaveLocation={0}/state
SlurmdSpoolDir={0}/spool
SlurmctldPidFile={0}/slurmctld.pid
SlurmdPidFile={0}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=cpu Nodes=localhost Default=YES State=UP
"""
BUCKET = """\
import s3fs, sys
store = s3fs.S3FileSystem()
{}
"""


class Island:
    """A host that reaches nothing but itself."""

    def __init__(self, folder):
        self.folder, self.servers = folder, []
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "LANG": "C.UTF-8"}
        unshare = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--fork", "--kill-child"]
        script = f"{SET_UP} && echo ready && read _"  # ends when its input closes, as when we die
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.holder = subprocess.Popen([*unshare, "bash", "-c", script], **pipes)
        assert self.holder.stdout.readline() == b"ready\n"
        spaces = f"/proc/{self.holder.pid}/ns"
        self.enter = ["nsenter", f"--net={spaces}/net", f"--uts={spaces}/uts"]
        self.enter += [f"--mount={spaces}/mnt", f"--pid={spaces}/pid_for_children"]
        self.enter += [f"--wd={folder}"]

    def start(self, program, *arguments):
        assert shutil.which(program), f"{program} is not installed"
        with (self.folder / f"{program}.log").open("w") as log:
            command = [*self.enter, program, *arguments]
            self.servers.append(subprocess.Popen(command, env=self.env, stdout=log, stderr=log))

    def run(self, *command):
        command = [*self.enter, *map(str, command)]
        return subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=300)

    def wait_for(self, *command):
        deadline = time.monotonic() + 90
        while (ran := self.run(*command)).returncode:
            assert time.monotonic() < deadline, ran.stderr
            time.sleep(0.5)

    def close(self):
        self.holder.communicate(timeout=60)
        for server in self.servers:
            server.wait(timeout=60)


@pytest.fixture
def island(tmp_path_factory):
    island = Island(tmp_path_factory.mktemp("host"))
    yield island
    island.close()


@pytest.fixture
def slurm(island):
    folder = island.folder
    (folder / "slurm.conf").write_text(SLURM_CONF.format(folder))
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # unused; v2 wants systemd
    (folder / "munge.key").write_bytes(os.urandom(128))
    (folder / "munge.key").chmod(0o600)
    (folder / "spool").mkdir()
    island.env["SLURM_CONF"] = str(folder / "slurm.conf")
    files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
    # Forced, because others cannot reach a socket in pytest's private folder.
    island.start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
    island.wait_for("munge", "--no-input", f"--socket={folder}/munge.socket")
    island.start("slurmctld", "-D")
    island.start("slurmd", "-D")
    island.wait_for("sh", "-c", "sinfo --noheader --format=%T | grep -x idle")
    return island


@pytest.fixture
def s3(island):
    keys = {"accessKey": "made-up", "secretKey": "made-up-too"}
    user = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (island.folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    island.start(
        *("weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"),
        *("-s3.config=s3.json", "-master.telemetry=false", "-master.volumeSizeLimitMB=256"),
        "-volume.max=50",
    )
    island.env |= {
        "AWS_ACCESS_KEY_ID": keys["accessKey"],
        "AWS_SECRET_ACCESS_KEY": keys["secretKey"],
        "AWS_ENDPOINT_URL": "http://127.0.0.1:8333",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    ready = "store.makedirs('corpus', exist_ok=True); store.pipe('corpus/ready', b'yes' * 9999)"
    island.wait_for(sys.executable, "-c", BUCKET.format(ready))
    return island


def run_filter(host, model, *arguments):
    return host.run(sys.executable, "-m", "torchmedieval", "filter", "--model", model, *arguments)


def on_store(host, code):
    ran = host.run(sys.executable, "-c", BUCKET.format(code))
    assert ran.returncode == 0, ran.stderr


def test_slurm(slurm, sift, model, corpus, tmp_path):
    write(corpus / "bad.jsonl", [*records(5), b"oops\n"])
    (corpus / "cut.jsonl.gz").write_bytes((corpus / "b.jsonl.gz").read_bytes()[:500])
    expected = sift(corpus, "--keep", "old", "--out", tmp_path / "expected")
    out = tmp_path / "kept; records"
    command = corpus, "--keep", "old", "--out", out, "--executor", "slurm", "--tasks", 3

    refused = run_filter(slurm, model, *command, "--sbatch", "partition=absent")
    assert (refused.returncode, "unfinished: 6" in refused.stderr) == (2, True), refused.stderr

    options = "--sbatch", "time=5:00", "--sbatch", "cpus-per-task=2", "--sbatch", "mem=2G"
    ran = run_filter(slurm, model, *command, *options)
    assert ran.returncode == 3, ran.stderr
    assert json.loads(ran.stdout) == expected.summary
    assert contents(out) == contents(tmp_path / "expected")
    states = slurm.run("squeue", "--states=all", "--noheader", "--format=%T").stdout
    assert states.split() == ["COMPLETED"] * 3

    write(corpus / "a.jsonl", records(50, seed=9))
    assert "done earlier: 4; to do: 2" in run_filter(slurm, model, *command).stderr
    sift(corpus, "--keep", "old", "--out", tmp_path / "expected")
    assert contents(out) == contents(tmp_path / "expected")


def test_s3(s3, sift, model, corpus, tmp_path):
    padded = [row | {"padding": "x" * 100_000} for row in records(1400)]
    write(corpus / "large.jsonl", padded)  # its output is uploaded in parts
    on_store(s3, f"store.put({str(corpus)!r}, 'corpus/in', recursive=True)")
    command = "s3://corpus/in", "--keep", "old", "--out", "s3://corpus/kept"

    def check(ran, name):
        assert ran.returncode == 0, ran.stderr
        expected = sift(corpus, "--keep", "old", "--out", tmp_path / "expected")
        assert json.loads(ran.stdout) == expected.summary
        on_store(s3, f"store.get('corpus/kept', {str(tmp_path / name)!r}, recursive=True)")
        assert contents(tmp_path / name, False) == contents(tmp_path / "expected", False)
        assert not contents(tmp_path / name / ".torchmedieval/drafts")

    check(run_filter(s3, model, *command), "first")

    write(corpus / "a.jsonl", records(300, seed=9))
    on_store(s3, f"store.put({str(corpus / 'a.jsonl')!r}, 'corpus/in/a.jsonl')")
    ran = run_filter(s3, model, *command, "--executor", "local")
    assert "done earlier: 4; to do: 1" in ran.stderr
    check(ran, "second")

    assert "write over the input" in run_filter(s3, model, *command[:-1], "s3://corpus/in/").stderr
    s3.env["AWS_SECRET_ACCESS_KEY"] = "wrong"
    refused = run_filter(s3, model, *command)
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1), refused.stderr
