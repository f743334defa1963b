//! The manual's shell blocks, links and settings, and the command's help. Its Rust blocks are doctests.
#![cfg(target_os = "linux")]

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::Command,
};

use rankwise_tests::{Running, assert_holds, finish, lab::Lab, program, root};

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let others = ["README.md", "integration/lab/README.md"].map(|page| root().join(page));
    docs.filter(|path| path.extension().is_some_and(|extension| extension == "md")).chain(others).collect()
}

fn blocks(page: &Path, language: &str) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    text.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .map(Into::into)
        .collect()
}

/// A reader's machines, with a checkout whose release build is this one.
struct Reader(Lab);

impl Reader {
    fn new() -> Self {
        let lab = Lab::up("nat", 3);
        for folder in ["bin", "target"] {
            fs::create_dir(lab.file(folder)).unwrap();
        }
        let links = [
            ("bin/rankwise", program("rankwise")),
            ("program", program("examples/overlap")),
            ("target/release", program("")),
            ("integration", root().join("integration")),
        ];
        links.into_iter().for_each(|(name, target)| symlink(target, lab.file(name)).unwrap());
        let script = root().join("integration/lab/lab");
        let ssh = format!(
            r#"while [[ $1 == -o* ]]; do shift; done; host=${{1/ada/host1}}; exec {script:?} ssh "${{host/bo/host2}}" "${{@:2}}""#
        );
        // `integration/package` really installs, and `.ci/run` really tests. Either would take too long here.
        let cargo = format!(
            r#"case $1 in install) grep -qF "cargo $*" {package:?} ;; test) grep -qxF "cargo $*" {ci:?} ;;
            build) [[ $2$3 == --release--example && -x target/release/examples/$4 ]] ;;
            run) [[ $2$3 == --release--example ]] && "target/release/examples/$4" ;; *) false ;; esac"#,
            package = root().join("integration/package"),
            ci = root().join(".ci/run"),
        );
        for (name, text) in [("bin/ssh", ssh), ("bin/cargo", cargo)] {
            fs::write(lab.file(name), format!("#!/bin/bash\n{text}\n")).unwrap();
            fs::set_permissions(lab.file(name), fs::Permissions::from_mode(0o755)).unwrap();
        }
        Self(lab)
    }

    fn shell(&self, host: usize, lines: &str) -> Command {
        let mut shell = self.0.on(host, "bash");
        let path = format!("{}:{}", self.0.file("bin").display(), std::env::var("PATH").unwrap());
        shell.args(["-eo", "pipefail", "-c", lines]).current_dir(self.0.file(""));
        shell.env("PATH", path).env("HOME", self.0.file("")).env("RANKWISE_BUILT", program(""));
        shell
    }

    /// Hosts behind a router if the line asks that for a port, and joins twice from elsewhere.
    fn meet(&self, host_line: &str, join_line: &str) {
        let (host, guests) = if host_line.contains("--upnp") { (1, [0, 0]) } else { (0, [1, 2]) };
        let hosting = Running::start(&mut self.shell(host, host_line));
        hosting.await_text("has joined", 1);
        let printed = hosting.printed();
        let ticket =
            printed.split_whitespace().find(|word| word.parse::<rankwise::Ticket>().is_ok()).unwrap();
        let joining =
            guests.map(|guest| Running::start(self.shell(guest, join_line).env("RANKWISE_TICKET", ticket)));
        joining.into_iter().chain([hosting]).for_each(|running| drop(running.finish().success()));
    }

    fn follow(&self, page: &Path) {
        let (text, mut hosting, mut together) = (blocks(page, "sh").concat(), "", String::new());
        for line in text.lines().map(str::trim) {
            match line.split(' ').take(2).collect::<Vec<_>>()[..] {
                ["rankwise", "host"] => hosting = line,
                ["rankwise", "join"] => self.meet(hosting, line),
                ["rankwise", "relay"] => {
                    let relay =
                        Running::start(&mut self.shell(0, &(std::mem::take(&mut together) + "exec " + line)));
                    relay.await_text("relaying at", 1);
                    relay.signal("TERM");
                    relay.finish();
                }
                _ => together += &format!("{line}\n"),
            }
        }
        finish(&mut self.shell(0, &together)).success();
    }
}

#[test]
#[ignore = "needs root"]
fn every_shell_block_runs() {
    let follow = |page: &Path| {
        let reader = Reader::new();
        if !page.parent().unwrap().ends_with("lab") {
            let _router = reader.0.start_upnp();
            return reader.follow(page);
        }
        // This page makes a lab of its own, which has the same name and so is removed whatever happens.
        finish(reader.0.script("lab").arg("down")).success();
        let mut shell = Command::new("bash");
        shell.envs(reader.0.script("lab").get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell.env("PATH", format!("{}:{}", std::env::var("PATH").unwrap(), program("").display()));
        finish(shell.args(["-ec", &blocks(page, "sh").concat()]).current_dir(page.parent().unwrap()))
            .success();
    };
    // They mostly wait for their links.
    std::thread::scope(|scope| {
        for page in pages().into_iter().filter(|page| !blocks(page, "sh").is_empty()) {
            scope.spawn(move || follow(&page));
        }
    });
}

#[test]
fn the_host_file_is_read() {
    let (folder, page) = (tempfile::tempdir().unwrap(), root().join("docs/launching.md"));
    let (file, asked) = (folder.path().join("hosts"), folder.path().join("asked"));
    fs::write(&file, blocks(&page, "text").into_iter().find(|block| block.contains("slots=")).unwrap())
        .unwrap();
    let note =
        format!(r#"sh -c 'echo "$0" >>{asked:?}; until [ "$(wc -l <{asked:?})" = 3 ]; do sleep 0.01; done'"#);
    finish(Command::new(program("rankwise")).args(["run", "--rsh", &note, "-f"]).arg(file).arg("true"));
    assert_eq!(rankwise_tests::sorted_lines(&fs::read_to_string(asked).unwrap()), ["ada", "cy", "me@bo"]);
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        for link in text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()) {
            let (file, part) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_part = || {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == part)
            };
            assert!(target.exists() && (part.is_empty() || has_part()), "{link} in {page:?}");
        }
    }
}

#[test]
fn every_command_gives_examples_and_completes() {
    let say = |words: &[&str]| finish(Command::new(program("rankwise")).args(words)).success();
    let help = say(&["--help"]);
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<_> =
        listed.filter_map(|line| line.split_whitespace().next()).filter(|&name| name != "help").collect();
    assert!(commands.len() >= 10, "{help}");
    commands.iter().for_each(|command| assert_holds(&say(&[command, "--help"]), &["Example"]));
    assert!(!say(&["completions", "fish"]).contains("\"agent\""));
    let complete = "source <($0 completions bash); COMP_WORDS=(rankwise run --hostf) COMP_CWORD=2; _rankwise rankwise --hostf run; echo $COMPREPLY";
    assert_eq!(
        finish(Command::new("bash").args(["-c", complete]).arg(program("rankwise"))).success(),
        "--hostfile\n"
    );
}
