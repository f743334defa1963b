//! C and Fortran programs on the installed MPI libraries. They are in `integration/mpi/programs`.
#![cfg(target_os = "linux")]

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use rankwise_tests::{Ended, assert_holds, finish, program, root};

static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("mpi prefix");
    let mut install = Command::new(root().join("integration/mpi/install"));
    finish(install.arg(&prefix).env("RANKWISE_BUILT", program(""))).success();
    prefix
});

fn sources() -> PathBuf {
    root().join("integration/mpi/programs")
}

fn tool(name: &str) -> Command {
    let mut command = Command::new(PREFIX.join("bin").join(name));
    command.current_dir(sources());
    command
}

fn compile(compiler: &str, words: &str) -> PathBuf {
    let executable = PREFIX.join(words.replace(' ', "") + ".out");
    finish(tool(compiler).args(words.split(' ')).arg("-o").arg(&executable)).success();
    executable
}

fn compile_c(name: &str) -> PathBuf {
    compile("mpicc", &format!("{name}.c -std=gnu11 -Wall -Werror"))
}

fn run(options: &str, executable: &Path, arguments: &[&str]) -> Ended {
    finish(tool("mpiexec").args(options.split(' ')).arg(executable).args(arguments))
}

#[track_caller]
fn assert_passes(executable: &Path, launches: &[&str]) {
    for options in launches {
        let Ended { status, output, errors, .. } = run(options, executable, &[]);
        assert_eq!((status, &*output, &*errors), (Some(0), "ok\n", ""), "with {options}");
    }
}

#[test]
fn messages_in_every_mode() {
    assert_passes(&compile_c("messages"), &["-n 1", "-np 4", "-n 2 --link 200us"]);
}

#[test]
fn datatypes_select_and_describe() {
    assert_passes(&compile_c("datatypes"), &["-n 2"]);
}

#[test]
fn collectives_in_every_form() {
    assert_passes(&compile_c("collectives"), &["-n 1", "-n 2", "-host localhost:5", "-n 3 --link 1ms"]);
}

#[test]
fn groups_attributes_infos_and_threads() {
    assert_passes(&compile_c("objects"), &["-n 1", "-n 3"]);
}

static MISTAKES: LazyLock<PathBuf> = LazyLock::new(|| compile_c("mistakes"));

#[test]
fn bad_arguments_go_to_the_error_handler() {
    assert_passes(&MISTAKES, &["-n 2"]);
}

#[test]
fn fatal_mistakes_are_explained() {
    let fails = |mistake, parts: &[&str]| run("-n 2", &MISTAKES, &[mistake]).failure(20, parts);
    fails("early", &["MPI_Barrier", "MPI_Init has not been called"]);
    fails("rank", &["MPI_Send", "MPI_ERR_RANK", "`dest` is 9"]);
    fails("mismatch", &["MPI_Allreduce", "MPI_ERR_NOT_SAME", "Sum", "Max"]);
    let aborted = run("-n 3", &MISTAKES, &["abort"]);
    assert_eq!((aborted.status, &*aborted.output), (Some(42), "said before\n"));
    let mut slow = tool("mpiexec");
    assert_eq!(
        finish(slow.env("MPIEXEC_TIMEOUT", "0.5").args(["-n", "2"]).arg(&*MISTAKES).arg("slow")).status,
        Some(124)
    );
}

#[test]
fn a_cycle_of_waits_is_a_deadlock() {
    let fails = |mistake, part| run("-n 3", &MISTAKES, &[mistake]).failure(20, &["deadlock", part]);
    fails("cycle", "rank 0 waits for rank 2 to send tag 4");
    fails("sends", "tag 4");
    fails("mixed", "barrier");
    fails("unsent", "tag 4");
}

#[test]
fn a_slow_rank_is_no_deadlock() {
    assert_eq!(run("-n 3", &MISTAKES, &["slow"]).success(), "ok\n");
}

#[test]
fn survivors_shrink_and_agree() {
    assert_eq!(run("-n 4 --keep-going", &MISTAKES, &["survive"]).output, "ok\n");
}

#[test]
fn mpif_h_serves_every_spelling() {
    for options in ["-funderscoring", "-fno-underscoring", "-fsecond-underscore"] {
        assert_passes(&compile("mpifort", &format!("included.f -O2 {options}")), &["-n 3"]);
    }
    let symbols = finish(Command::new("nm").arg("-D").arg(PREFIX.join("lib/libmpifort_abi.so.1"))).success();
    assert_holds(&symbols, &[" T MPI_REDUCE_SCATTER\n", " T PMPI_REDUCE_SCATTER\n", " T pmpi_file_open_\n"]);
}

#[test]
fn an_abort_keeps_what_fortran_has_written() {
    let (executable, log) = (compile("mpifort", "aborted.f90 -fdefault-real-8"), PREFIX.join("aborted.log"));
    assert_eq!(run("-n 1", &executable, &[log.to_str().unwrap()]).status, Some(3));
    assert_eq!(std::fs::read_to_string(log).unwrap(), "1.0E-09\n");
}

#[test]
fn both_modules_and_both_profilers_share_a_program() {
    assert_passes(&compile("mpifort", "modules.f90 profiler.c"), &["-n 1", "-n 3"]);
}

#[test]
fn cmake_and_pkg_config_find_the_installation() {
    let build = tempfile::tempdir().unwrap();
    let mut configure = Command::new("cmake");
    finish(
        configure
            .env("MPI_HOME", &*PREFIX)
            .arg("-S")
            .arg(sources().join("cmake"))
            .arg("-B")
            .arg(build.path()),
    )
    .success();
    finish(Command::new("cmake").arg("--build").arg(build.path())).success();
    let mut shell = Command::new("sh");
    shell
        .args(["-c", r#"eval "cc datatypes.c $(pkg-config --cflags --libs rankwise-mpi) -o \"\$0\"""#])
        .arg(build.path().join("by_flags"));
    finish(shell.current_dir(sources()).env("PKG_CONFIG_PATH", PREFIX.join("lib/pkgconfig"))).success();
    for name in ["in_c", "in_fortran", "by_flags"] {
        assert_passes(&build.path().join(name), &["-n 2"]);
    }
}

#[test]
#[ignore = "needs MPICH, which integration/lab/peer installs"]
fn a_binary_for_another_library_of_the_abi_runs() {
    let home = PathBuf::from(std::env::var_os("HOME").unwrap());
    let mpich =
        std::env::var_os("LAB_PEERS").map_or(home.join(".cache/lab-peers"), PathBuf::from).join("mpich");
    let (folder, executable) = (tempfile::tempdir().unwrap(), PREFIX.join("for mpich"));
    std::fs::copy(mpich.join("include/mpi_abi.h"), folder.path().join("mpi.h")).unwrap();
    let mut cc = Command::new("cc");
    cc.arg(sources().join("collectives.c")).arg("-I").arg(folder.path()).arg("-L").arg(mpich.join("lib"));
    finish(cc.args(["-lmpi_abi", "-Wl,--allow-shlib-undefined", "-o"]).arg(&executable)).success();
    let mut launch = tool("mpiexec");
    assert_eq!(
        finish(launch.env("LD_LIBRARY_PATH", PREFIX.join("lib")).args(["-n", "3"]).arg(executable)).success(),
        "ok\n"
    );
}
