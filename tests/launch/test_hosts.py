"""Four hosts with slow links, started from the shipped hostfiles by the shipped scripts."""

from pathlib import Path

import hosts
import pytest
from folders import FAULTY, FAULTY_PATH, contents, python_with, summary, wait_for
from launching import ENVIRONMENT, ROOT, finish, run, start

from mpiqdcsg import solve

RATE = 40e6


@pytest.fixture
def cluster():
    if reason := hosts.obstacle():
        pytest.skip(reason)
    with hosts.cluster(4, RATE) as made:
        yield made


@pytest.fixture(params=["mpich", "openmpi"])
def mpi(request):
    return request.param


def activated(mpi):
    return {"PATH": f"{python_with(mpi).parent}:{ENVIRONMENT['PATH']}"}


def over_ssh(cluster, mpi, *options, env=None):
    command = [*cluster.login, ROOT / "launch/ssh.sh", ROOT / f"hostfiles/{mpi}.txt", *options]
    return start(command, env=activated(mpi) | (env or {}))


@pytest.mark.slow
def test_the_interfaces_carry_the_counted_frames_and_little_else(cluster, mpi):
    """Frames of 100 KB. The short run stands for what starting, and the results, take."""
    sent = []
    for rounds in (10, 50):
        before = cluster.sent()
        options = ["--graph", "ring", "--dim", 100_000, "--bits", 8, "--iterations", rounds]
        finish(over_ssh(cluster, mpi, *options, "--batch", "full", "--out", f"run-{rounds}"))
        sent.append([now - then for then, now in zip(before, cluster.sent(), strict=True)])
    assert summary("run-50")["bits_per_link"] == 8 * 50 * 100_000
    frames = 2 * 40 * 100_000
    for short, long in zip(*sent, strict=True):
        assert 1 <= (long - short) / frames <= 1.1
    assert summary("run-50")["wall_seconds"] > 0.9 * 8 * frames / RATE, "the links are not slow"


@pytest.mark.slow
def test_only_the_first_host_needs_the_files(cluster, mpi):
    Path("private").mkdir()
    Path("private/graph.edges").write_text("".join(f"{n} {(n + 1) % 9}\n" for n in range(9)))
    Path("private/data.csv").write_text("".join(f"{n % 7},{n % 5},{n}\n" for n in range(50)))
    Path("private/run.toml").write_text(
        'graph = "graph.edges"\ndata = "data.csv"\ncapture = true\nmonitor = 5'
    )
    for host in cluster[1:]:
        host.shell("mount -t tmpfs -o ro tmpfs private")
    for rounds in (20, 40):
        options = ["--iterations", rounds, "--out", "private/run", "--resume"]
        finish(over_ssh(cluster, mpi, "private/run.toml", *options))
    assert contents("private/run") == contents(solve("private/run.toml", iterations=40).folder)


@pytest.mark.full
def test_a_cut_cable_ends_the_job(cluster, mpi):
    options = [*FAULTY, "--iterations", 10**9, "--stall-timeout", 3]
    job = over_ssh(cluster, mpi, *options, env=FAULTY_PATH)
    wait_for(Path("fault").exists, process=job)
    cluster[2].shell(f"tc qdisc replace dev {hosts.INTERFACE} root pfifo limit 0")
    # The launcher itself waits for the lost host for as long as TCP does.
    ranks = [int(Path(f"pid-{agent}").read_text()) for agent in range(4)]
    wait_for(lambda: not any(set(ranks) & set(host.processes()) for host in cluster[:2]), 30)
    cluster[2].shell(f"tc qdisc del dev {hosts.INTERFACE} root")
    done = finish(job, status=None)
    assert done.returncode != 0 and "stopped or cut off" in done.stderr


@pytest.mark.slow
def test_the_pbs_script_given_pbss_variables(cluster):
    """No PBS runs here: this is the script's body, in the environment that PBS documents."""
    Path("nodes").write_text("node1\nnode2\nnode2\n")
    Path("paper.toml").write_text("iterations = 30\nagents = 6")
    given = {"PBS_O_WORKDIR": str(Path.cwd()), "PBS_O_PATH": activated("mpich")["PATH"]}
    given |= {"PBS_NODEFILE": str(Path("nodes").absolute()), "CONFIG": "paper.toml"}
    run([*cluster.login, ROOT / "launch/pbs.sh"], env=given, cwd="/")
    assert summary("runs/paper")["ranks"] == 3
    assert contents("runs/paper") == contents(solve("paper.toml").folder)
