//! Which launcher has started this process, by the variables that each of them sets.

use rankwise_net::variables;

use super::ancestry::{self, Ancestor};
use crate::{Error, Result, settings::variable};

pub(super) const JOB: &str = "RANKWISE_JOB";
const SIZE: &str = "RANKWISE_SIZE";

/// A launcher that gives no ticket, and its variables. Of several names the first that is set counts.
#[derive(Debug, PartialEq)]
pub(super) struct Launcher {
    pub name: &'static str,
    rank: &'static [&'static str],
    size: &'static [&'static str],
    /// How many ranks this host has.
    local_size: &'static [&'static str],
    /// Together they tell its job from others.
    job: &'static [&'static str],
    /// Rank 0's host, or a list of Slurm's that starts with it.
    first_host: &'static [&'static str],
}

const BLANK: Launcher =
    Launcher { name: "", rank: &[], size: &[], local_size: &[], job: &[], first_host: &[] };

/// It stands for every process that has a ticket.
pub(super) const RANKWISE: Launcher = Launcher {
    name: "rankwise",
    rank: &[variables::TICKET],
    job: &[variables::RANK, variables::PARTY],
    ..BLANK
};
pub(super) const PMI: Launcher = Launcher {
    name: "mpiexec or srun",
    rank: &["PMI_RANK", "PMI_ID"],
    size: &["PMI_SIZE"],
    local_size: &["MPI_LOCALNRANKS", "SLURM_STEP_TASKS_PER_NODE"],
    job: &["PMI_FD"],
    ..BLANK
};
const SLURM: Launcher = Launcher {
    name: "srun",
    rank: &["SLURM_PROCID"],
    size: &["SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"],
    local_size: &["SLURM_STEP_TASKS_PER_NODE"],
    job: &["SLURM_JOB_ID", "SLURM_STEP_ID"],
    first_host: &["SLURM_STEP_NODELIST"],
};

/// From the one that is most likely to run within the others.
const LAUNCHERS: [Launcher; 8] = [
    RANKWISE,
    Launcher { name: "a script that sets RANKWISE_RANK", rank: &[variables::RANK], ..BLANK },
    Launcher {
        name: "torchrun",
        rank: &["RANK"],
        size: &["WORLD_SIZE"],
        local_size: &["LOCAL_WORLD_SIZE"],
        job: &["TORCHELASTIC_RUN_ID", "MASTER_PORT"],
        first_host: &["MASTER_ADDR"],
    },
    Launcher {
        name: "Open MPI's mpiexec",
        rank: &["OMPI_COMM_WORLD_RANK"],
        size: &["OMPI_COMM_WORLD_SIZE"],
        local_size: &["OMPI_COMM_WORLD_LOCAL_SIZE"],
        job: &["PMIX_NAMESPACE"],
        ..BLANK
    },
    PMI,
    SLURM,
    Launcher { name: "a PMIx launcher", rank: &["PMIX_RANK"], job: &["PMIX_NAMESPACE"], ..BLANK },
    Launcher { name: "a Kubernetes Job", rank: &["JOB_COMPLETION_INDEX"], ..BLANK },
];

fn own(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn first_set(names: &[&'static str]) -> Option<&'static str> {
    names.iter().copied().find(|name| own(name).is_some())
}

impl Launcher {
    /// The launcher that is nearest to this process, since the variables of those around it are inherited.
    pub fn innermost() -> Option<&'static Self> {
        let present: Vec<_> = LAUNCHERS.iter().filter(|launcher| launcher.is_present()).collect();
        let ancestors = ancestry::ancestors().take_while(|_| present.len() > 1);
        let started_by = |ancestor| present.iter().find(|launcher| launcher.is_new_below(&ancestor));
        ancestors.filter_map(started_by).next().or(present.first()).copied()
    }

    fn is_present(&self) -> bool {
        match first_set(self.rank) {
            // A batch script is task 0 of no step.
            Some(rank @ "SLURM_PROCID") => {
                first_set(&[self.size[0], "SLURM_STEP_ID"]).is_some()
                    || own(rank).is_some_and(|rank| rank != "0")
            }
            Some("RANK") => first_set(self.size).is_some(),
            Some(variables::RANK) => own(variables::TICKET).is_none(),
            rank => rank.is_some(),
        }
    }

    fn is_new_below(&self, ancestor: &Ancestor) -> bool {
        // That daemon has none of the variables that srun has passed on.
        if ancestor.name == "slurmstepd" {
            return [PMI, SLURM].contains(self);
        }
        let mut names = [self.rank, self.size, self.job].concat().into_iter();
        ancestor
            .variables
            .as_ref()
            .is_some_and(|theirs| names.any(|name| theirs.get(name) != own(name).as_ref()))
    }

    /// This process's rank, and the job's size.
    pub fn place(&self) -> Result<(usize, usize)> {
        let number = |name: Option<&str>| name.map_or(Ok(None), |name| variable(name, str::parse::<u32>));
        match (number(first_set(self.rank))?, number(first_set(self.size).or(Some(SIZE)))?) {
            (Some(rank), Some(size)) if rank < size => Ok((rank as usize, size as usize)),
            (Some(rank), Some(size)) => Err(self.error(format!("it is rank {rank} of a job of only {size}"))),
            _ => Err(self.error(format!("it does not know the job's size; set {SIZE}"))),
        }
    }

    pub fn has_one_host(&self, size: usize) -> bool {
        first_set(self.local_size).and_then(own) == Some(size.to_string())
    }

    /// What tells the job from others that have the same secret file.
    pub fn job(&self) -> String {
        self.job.iter().chain(&[JOB]).filter_map(|name| own(name)).collect::<Vec<_>>().join("/")
    }

    pub fn first_host(&self) -> Option<String> {
        let list = first_set(self.first_host).and_then(own)?;
        Some(if *self == SLURM { first_of_slurm_list(&list) } else { list })
    }

    /// An error about what this process lacks.
    pub fn error(&self, problem: impl std::fmt::Display) -> Error {
        Error::start(format!("this process was started by {}, but {problem}", self.name))
    }
}

/// The first host in a list such as `gpu[07-09,12],fat1`.
fn first_of_slurm_list(list: &str) -> String {
    let (mut host, mut rest) = (String::new(), list);
    while let Some((before, after)) = rest.split_once('[').filter(|(before, _)| !before.contains(',')) {
        let (numbers, after) = after.split_once(']').unwrap_or((after, ""));
        host.extend([before].into_iter().chain(numbers.split([',', '-']).next()));
        rest = after;
    }
    host + rest.split(',').next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ntest::timeout(60_000)]
    fn a_list_of_slurm_gives_its_first_host() {
        let lists = ["a", "a-1,b[1-2]", "gpu[07-09,12],fat1", "r[2,4]n[1-3]-ib,x"];
        assert_eq!(lists.map(first_of_slurm_list), ["a", "a-1", "gpu07", "r2n1-ib"]);
    }
}
