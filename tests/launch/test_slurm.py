"""The shipped batch scripts under a real Slurm, which runs on two hosts of its own."""

import csv
import os
from pathlib import Path

import hosts
import pytest
from folders import FAULTY, FAULTY_PATH, contents, python_with, summary, wait_for
from launching import ENVIRONMENT, ROOT, cli, run

from mpiqdcsg import solve

CONFIGURATION = """
ClusterName=test
SlurmctldHost=node1
SlurmUser=root
AuthInfo=socket={home}/munge.socket,cred_expire=10
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/%n
SlurmctldPidFile={home}/controller.pid
SlurmdPidFile={home}/%n.pid
SlurmctldLogFile={home}/controller.log
SlurmdLogFile={home}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=node[1-2] CPUs=2
PartitionName=main Nodes=ALL Default=YES
"""


class Slurm:
    def __init__(self, cluster, home):
        self.login = cluster[0].enter
        self.environment = {
            "SLURM_CONF": str(home / "slurm.conf"),
            "PATH": f"{python_with('mpich').parent}:{ENVIRONMENT['PATH']}",
            **{name: cluster.environment[name] for name in ("MPIR_CVAR_CH4_NETMOD", "FI_PROVIDER")},
            **FAULTY_PATH,
        }

    def __call__(self, *command, status=0, **variables):
        return run([*self.login, *command], status, env=self.environment | variables).stdout

    def submit(self, *words, **variables):
        return self("sbatch", "--parsable", "--output=log-%j", *words, **variables).strip()

    def interactive(self, script):
        """Runs the script in the shell of a two-task `srun --pty`. Returns what it printed."""
        command = ["srun", "-n", "2", "--pty", "bash", script]
        return self("python", "-c", f"import pty; pty.spawn({command}, stdin_read=lambda _: b'')")

    def field(self, job, name):
        return self("squeue", "-h", "--states=all", f"--jobs={job}", f"--Format={name}").split()

    def ending(self, job, seconds=180):
        """The final state of the job, or of each task of an array."""

        def ended():
            states = self.field(job, "State")
            return (
                not {"PENDING", "RUNNING", "SIGNALING", "COMPLETING", "REQUEUED"} & set(states)
                and states
            )

        return wait_for(ended, seconds, every=0.5)


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    if reason := hosts.obstacle("munged", "slurmctld", "slurmd", "sbatch"):
        pytest.skip(reason)
    home = tmp_path_factory.mktemp("slurm")
    (home / "slurm.conf").write_text(CONFIGURATION.format(home=home))
    (home / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (home / "munge.key").touch(0o600)
    (home / "munge.key").write_bytes(os.urandom(128))
    with hosts.cluster(2) as cluster:
        slurm = Slurm(cluster, home)
        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "log-file": "log"}
        files = [f"--{name}={home}/munge.{end}" for name, end in files.items()]
        slurm("munged", "--force", f"--seed-file={home}/munge.seed", *files)
        slurm("slurmctld")
        for host in cluster:
            run([*host.enter, "slurmd"], env=slurm.environment)
        wait_for(lambda: slurm("sinfo", "-h", "-o%t", status=None).split() == ["idle"], every=0.2)
        yield slurm


def log():
    return "".join(path.read_text() for path in Path().glob("log-*"))


def test_one_job(slurm):
    job = slurm.submit("--ntasks=3", ROOT / "launch/slurm.sh", "--iterations", 50, "--out", "run")
    assert slurm.ending(job) == ["COMPLETED"], log()
    assert contents("run") == contents(solve(agents=3, iterations=50).folder)


@pytest.mark.slow
def test_a_warning_while_python_starts_pauses_the_run(slurm):
    Path("sitecustomize.py").write_text("import signal; signal.raise_signal(signal.SIGUSR1)")
    script = ROOT / "launch/slurm.sh"
    job = slurm.submit("--ntasks=3", script, "--out", "run", PYTHONPATH=str(Path.cwd()))
    assert slurm.ending(job) == ["COMPLETED"], log()
    assert summary("run")["stop_reason"] == "signal"


@pytest.mark.slow
def test_srun_without_mpi_is_refused(slurm):
    job = slurm.submit("--ntasks=3", ROOT / "launch/slurm.sh", SLURM_MPI_TYPE="none")
    assert slurm.ending(job) == ["FAILED"], log()
    assert log().count("mpiqdcsg: error") == 1 and "--mpi=pmi2" in log()


@pytest.mark.slow
def test_in_an_interactive_shell_only_a_further_srun_is_a_launcher(slurm):
    Path("typed.sh").write_text(
        "[[ $SLURM_PROCID == 0 ]] || exit 0\n"
        "python -m mpiqdcsg --iterations 5 --out alone\n"
        "python -c 'from mpiqdcsg.launcher import size_variable as v; print(v())' > launched\n"
        "for wrapper in '' 'timeout 100'; do\n"
        "  srun --overlap --mpi=none -n 2 $wrapper python -m mpiqdcsg 2>>refusals\n"
        "  echo $? >>statuses\n"
        "done\n"
    )
    slurm.interactive("typed.sh")
    assert summary("alone")["ranks"] == 1 and Path("launched").read_text() == "None\n"
    assert Path("statuses").read_text().split() == ["2", "2"] and not Path("runs").exists()
    assert Path("refusals").read_text().count("--mpi=pmi2") == 2


RENDEZVOUS = """
import os, time
from pathlib import Path
import mpiqdcsg

def local(agent, agents):
    def gradient(x):
        Path(f"arrived-{os.getpid()}").touch()
        deadline = time.monotonic() + 60
        while len(list(Path().glob("arrived-*"))) < 2:
            assert time.monotonic() < deadline, "no other run was under way"
            time.sleep(0.05)
        return x - agent

    return mpiqdcsg.Objective(2, gradient, mu=1.0)
"""


@pytest.mark.full
def test_in_an_interactive_shell_a_sweep_runs_its_jobs_at_once(slurm):
    """Neither run gets its first gradient until the other has asked for one too."""
    Path("rendezvous.py").write_text(RENDEZVOUS)
    Path("typed.sh").write_text(
        "[[ $SLURM_PROCID == 0 ]] || exit 0\n"
        "echo $SLURM_STEP_NUM_TASKS > tasks\n"
        "python -m mpiqdcsg sweep --objective rendezvous:local --agents 3 --seeds 2 --jobs 2 "
        "--out grid\n"
    )
    printed = slurm.interactive("typed.sh")
    assert Path("tasks").read_text() == "2\n" and Path("grid").exists(), printed
    with Path("grid/results.csv").open() as table:
        assert [row["status"] for row in csv.DictReader(table)] == ["tolerance"] * 2, printed


@pytest.mark.slow
def test_a_rank_that_dies_fails_the_job_and_is_not_requeued(slurm):
    script = ROOT / "launch/slurm-requeue.sh"
    job = slurm.submit("--ntasks=3", script, *FAULTY, FAULT="os.kill(os.getpid(), signal.SIGKILL)")
    assert slurm.ending(job) == ["FAILED"], log()
    assert Path("fault").exists() and slurm.field(job, "RestartCnt") == ["0"]


@pytest.mark.full
def test_a_job_is_warned_saved_requeued_and_finished(slurm):
    """Slurm looks at time limits twice a minute, and this one is at once within two minutes.

    The early starts are too slow to finish: an agent sleeps in every round.
    """
    requeues = 2
    slow = f"int(os.environ.get('SLURM_RESTART_COUNT', 0)) < {requeues}"
    options = [*FAULTY, "--agents", 3, "--capture", "--iterations", 2000, "--monitor", 100]
    job = slurm.submit(
        *("--ntasks=3", "--time=2", ROOT / "launch/slurm-requeue.sh", *options, "--out", "my run"),
        FAULT_AT_START=f"os.environ['ROUND_SECONDS'] = '0.2' if {slow} else '0'",
    )
    assert slurm.ending(job, 400) == ["COMPLETED"], log()
    assert int(slurm.field(job, "RestartCnt")[0]) == log().count("paused by a signal") >= requeues
    cli(*options, "--out", "unbroken", env=FAULTY_PATH)
    assert contents("my run") == contents("unbroken")


@pytest.mark.slow
def test_an_array_shares_out_a_sweep(slurm):
    options = ["--agents", 4, "--bits", 4, 8, 12, "--iterations", 20, "--seeds", 2, "--out", "grid"]
    job = slurm.submit("--array=0-1", ROOT / "launch/slurm-array.sh", *options)
    assert slurm.ending(job) == ["COMPLETED"] * 2, log()
    assert log().count("3 runs of the grid's 6") == 2
    with Path("grid/results.csv").open() as table:
        rows = list(csv.DictReader(table))
    assert [summary(Path("grid", row["folder"]))["iterations"] for row in rows] == [20] * 6
