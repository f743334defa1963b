//! Jobs under other launchers. Those on the lab's hosts need root, so they run only with `--ignored`.
#![cfg(target_os = "linux")]

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

use rankwise_tests::{Ended, Running, assert_holds, assert_sums, finish, lab::Lab, launcher, program, root};
use tempfile::TempDir;

const SCENARIO: &str = env!("CARGO_BIN_EXE_scenario");

fn home_with_secret() -> TempDir {
    let home = tempfile::tempdir().unwrap();
    finish(Command::new(program("rankwise")).arg("secret").env("HOME", home.path())).success();
    home
}

/// Starts a process for each rank, with these variables, in which `#` stands for the rank.
fn copies(home: &Path, variables: &str, ranks: &[usize]) -> Vec<Ended> {
    let start = |rank: &usize| {
        let variables = variables.replace('#', &rank.to_string());
        let variables = variables.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        Running::start(Command::new(SCENARIO).arg("sum").env("HOME", home).envs(variables))
    };
    ranks.iter().map(start).collect::<Vec<_>>().into_iter().map(Running::finish).collect()
}

fn outputs(ended: Vec<Ended>) -> String {
    ended.into_iter().map(Ended::success).collect()
}

fn slurm(job: u32, tasks: usize) -> String {
    format!(
        "SLURM_JOB_ID={job} SLURM_STEP_ID=0 SLURM_PROCID=# SLURM_STEP_NUM_TASKS={tasks} SLURM_STEP_TASKS_PER_NODE={tasks}"
    )
}

#[test]
fn l7_tasks_of_slurm_form_one_job_or_each_say_how_to() {
    assert_sums(&outputs(copies(home_with_secret().path(), &slurm(1, 4), &[3, 2, 1, 0])), 4);
    let bare = tempfile::tempdir().unwrap();
    for ended in copies(bare.path(), &slurm(2, 4), &[0, 1, 2, 3]) {
        ended.failure(5, &["started by srun", "`rankwise secret`", "RANKWISE_SECRET_FILE"]);
    }
    copies(bare.path(), "SLURM_PROCID=# SLURM_NTASKS=2 SLURM_STEP_ID=0", &[0])
        .remove(0)
        .failure(5, &["started by srun"]);
    for alone in ["", "SLURM_JOB_ID=3 SLURM_PROCID=0 SLURM_NTASKS=4", "RANK=colonel", &slurm(4, 1)] {
        assert_sums(&outputs(copies(bare.path(), alone, &[0])), 1);
    }
}

#[test]
fn what_a_launcher_leaves_out_is_named() {
    let home = home_with_secret();
    let fails = |variables, parts: &[&str]| copies(home.path(), variables, &[1]).remove(0).failure(5, parts);
    fails("JOB_COMPLETION_INDEX=#", &["Kubernetes", "set RANKWISE_SIZE"]);
    fails("JOB_COMPLETION_INDEX=# RANKWISE_SIZE=2", &["set RANKWISE_COORDINATOR"]);
    fails("OMPI_COMM_WORLD_RANK=# OMPI_COMM_WORLD_SIZE=2", &["Open MPI", "set RANKWISE_COORDINATOR"]);
    fails("RANK=# WORLD_SIZE=1", &["torchrun", "rank 1 of a job of only 1"]);
    fails("PMI_RANK=# PMI_SIZE=2 MPI_LOCALNRANKS=2 PMI_FD=1", &["PMI_FD"]);
    fs::set_permissions(home.path().join(".rankwise-secret"), PermissionsExt::from_mode(0o644)).unwrap();
    fails(&slurm(5, 2), &["chmod 600"]);
    finish(Command::new(program("rankwise")).arg("secret").env("HOME", home.path())).failure(5, &["exists"]);
}

#[test]
fn a_duplicate_rank_a_missing_one_and_another_secret_are_errors_on_both_sides() {
    let (home, other) = (home_with_secret(), home_with_secret());
    let patience = |job, tasks| slurm(job, tasks) + " RANKWISE_START_TIMEOUT=3";
    for ended in copies(home.path(), &patience(6, 3), &[0, 1, 1]) {
        ended.failure(10, &["two processes are rank 1"]);
    }
    std::thread::scope(|scope| {
        let stranger = scope.spawn(|| copies(other.path(), &patience(7, 2), &[1]).remove(0));
        copies(home.path(), &patience(7, 2), &[0])
            .remove(0)
            .failure(10, &["among them [1], did not join", "secret or token is wrong"]);
        stranger.join().unwrap().failure(10, &["secret or token is wrong"]);
    });
}

#[test]
fn the_innermost_launcher_wins() {
    let home = home_with_secret();
    let mut within_slurm = launcher(["-n", "3", SCENARIO, "sum"]);
    assert_sums(
        &finish(within_slurm.envs([("SLURM_PROCID", "0"), ("SLURM_STEP_NUM_TASKS", "1")])).success(),
        3,
    );
    let torchrun = "for rank in 0 1; do RANK=$rank WORLD_SIZE=2 LOCAL_WORLD_SIZE=2 MASTER_PORT=8 \"$0\" sum & done; wait";
    assert_sums(
        &finish(launcher(["-n", "1", "sh", "-c", torchrun, SCENARIO]).env("HOME", home.path())).success(),
        2,
    );
}

#[test]
#[ignore = "needs root"]
fn the_variables_of_the_kubernetes_manifest_form_a_job() {
    let (lab, home) = (Lab::up("lan", 4), home_with_secret());
    let manifest = fs::read_to_string(root().join("examples/kubernetes.yaml")).unwrap();
    let variable = |line: &str| {
        let (name, value) = line.trim().strip_prefix("- { name: ")?.split_once(", value: ")?;
        Some((name.to_owned(), value.trim_matches(['"', ' ', '}']).to_owned()))
    };
    let pod = |index: usize| {
        // Rank 0's name is known only once its pod runs.
        let script = "(sleep 1; echo 10.77.0.1 rankwise-0.rankwise >>/etc/hosts) & exec \"$0\" sum";
        let mut command = lab.on(index, "sh");
        command.args(["-c", script, SCENARIO]).envs(manifest.lines().filter_map(variable));
        command
            .env("JOB_COMPLETION_INDEX", index.to_string())
            .env("RANKWISE_SECRET_FILE", home.path().join(".rankwise-secret"));
        Running::start(&mut command)
    };
    assert_sums(&outputs([3, 2, 1, 0].map(pod).map(Running::finish).into()), 4);
}

#[test]
#[ignore = "needs root"]
fn a_job_forms_under_a_real_slurm() {
    let (lab, home) = (Lab::up("lan", 2), home_with_secret());
    finish(lab.script("slurm").arg(lab.file("")).arg("2")).success();
    let slurm = |words: &str, secret: &Path| {
        let mut command = lab.on(0, "env");
        command
            .args(words.split(' ').map(|word| word.replace("SCENARIO", SCENARIO)))
            .current_dir(lab.file(""));
        finish(command.env("SLURM_CONF", lab.file("slurm.conf")).env("RANKWISE_SECRET_FILE", secret))
    };
    let (secret, none) = (&home.path().join(".rankwise-secret"), &lab.file("none"));
    assert_sums(&slurm("srun -N2 -n4 SCENARIO sum", secret).success(), 4);
    assert_sums(&slurm("srun -N1 -n3 -w host1 SCENARIO sum", secret).success(), 3);
    assert_sums(&slurm("srun --mpi=pmi2 -N2 -n4 SCENARIO sum", none).success(), 4);
    slurm("srun -N2 -n4 SCENARIO sum", none).failure(10, &["started by srun", "`rankwise secret`"]);
    let rankwise = program("rankwise").display().to_string();
    assert_sums(&slurm(&format!("srun -n1 {rankwise} run -n 3 SCENARIO sum"), none).success(), 3);
    assert_sums(&slurm(&format!("{rankwise} run -n 1 srun -N2 -n2 SCENARIO sum"), secret).success(), 2);
    fs::copy(root().join("examples/slurm.sbatch"), lab.file("script")).unwrap();
    slurm("sbatch --wait -o out script SCENARIO sum", none).success();
    assert_sums(&fs::read_to_string(lab.file("out")).unwrap(), 4);
}

#[test]
#[ignore = "needs root"]
fn a_job_forms_under_both_real_mpiexecs() {
    let (lab, home) = (Lab::up("lan", 3), home_with_secret());
    let mpiexec = |words: &str, command: &[&str]| {
        let mut peer = lab.script("peer");
        peer.args(words.split(' '))
            .args(command)
            .env("RANKWISE_SECRET_FILE", home.path().join(".rankwise-secret"));
        finish(&mut peer)
    };
    for words in ["mpich local 3", "mpich lab 3", "openmpi local 3"] {
        assert_sums(&mpiexec(words, &[SCENARIO, "sum"]).success(), 3);
    }
    mpiexec("openmpi lab 3", &[SCENARIO, "sum"]).failure(20, &["set RANKWISE_COORDINATOR"]);
    assert_sums(
        &mpiexec("openmpi lab 3", &["env", "RANKWISE_COORDINATOR=host0", SCENARIO, "sum"]).success(),
        3,
    );

    // A job that forms over PMI has no relay.
    lab.filter(1, "input", "ip saddr 10.77.0.3 drop");
    let ended = mpiexec("mpich lab 3", &[&program("rankwise").display().to_string(), "doctor"]);
    assert_holds(
        &ended.output,
        &["0    1  direct", "0    2  direct", "1    2  FAILED", "10.77.0.3:", "UDP", "RANKWISE_PORTS"],
    );
    assert_ne!(ended.status, Some(0));
}

#[test]
fn jobs_with_their_own_ids_stay_apart_and_one_id_twice_is_an_error() {
    let home = home_with_secret();
    let job = |id| format!("{} RANKWISE_JOB={id} RANKWISE_START_TIMEOUT=2", slurm(9, 2));
    std::thread::scope(|scope| {
        let jobs = ["a", "b"]
            .map(|id| (job(id), home.path()))
            .map(|(job, home)| scope.spawn(move || copies(home, &job, &[0, 1])));
        jobs.into_iter().for_each(|job| assert_sums(&outputs(job.join().unwrap()), 2));
    });
    let errors: String =
        copies(home.path(), &job("c"), &[0, 0]).into_iter().map(|ended| ended.errors).collect();
    assert_holds(&errors, &["perhaps by another job", "RANKWISE_JOB"]);
}
