//! What all collectives share: the root, and the way to the communicator's core.

use rankwise::{
    Kind, Root,
    foreign::{Collective, Memory},
    op::Packed,
};

use crate::{
    communicators::Core,
    environment::block,
    prelude::*,
    requests::{Ending, Step},
};

/// What this rank is to a call's root.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// The call has none.
    Equal,
    Root,
    /// It exchanges with the root of this rank.
    Member(usize),
    /// It is in the root's group of an intercommunicator, and has no part.
    Bystander,
}

pub struct Call<'a> {
    pub comm: Found<Communicator>,
    pub role: Role,
    pub operator: Option<Packed>,
    /// Whether every part of its buffers is used, which those of missing neighbours are not.
    pub uses_all: bool,
    kind: Kind,
    form: Form<'a>,
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub fn new(kind: Kind, root: Option<i32>, comm: Handle, form: Form<'a>) -> Result<Self> {
        let comm = Communicator::get(comm)?;
        let role = match (root, comm.remote.is_some()) {
            (None, _) => Role::Equal,
            (Some(ROOT), true) => Role::Root,
            (Some(PROC_NULL), true) => Role::Bystander,
            (Some(root), false) if root as usize == comm.rank() => Role::Root,
            (Some(root), _) => Role::Member(below(root, comm.peers(), ERR_ROOT, "root")?),
        };
        Ok(Self { comm, role, operator: None, uses_all: true, kind, form })
    }

    #[inline]
    fn root(&self) -> Option<usize> {
        match self.role {
            Role::Root => Some(self.comm.rank()),
            Role::Member(root) => Some(root),
            Role::Equal | Role::Bystander => None,
        }
    }

    #[inline]
    pub fn is_inter(&self) -> bool {
        self.comm.remote.is_some()
    }

    /// Whether this rank has a part of its own, as a root has only within one group.
    #[inline]
    pub fn has_share(&self) -> bool {
        !self.is_inter() || matches!(self.role, Role::Equal | Role::Member(_))
    }

    /// Whether `address` is `MPI_IN_PLACE`, and this rank may say so.
    #[inline]
    pub fn is_in_place(&self, address: Address) -> bool {
        address.is_in_place() && !self.is_inter() && !matches!(self.role, Role::Member(_))
    }

    #[inline(always)]
    pub fn run(self, input: Option<Memory>, output: Memory) -> Result {
        let clashes = self.uses_all && input.as_ref().is_some_and(|input| input.overlaps(&output));
        ensure!(!clashes, ERR_BUFFER, "`sendbuf` and `recvbuf` overlap; MPI_IN_PLACE is for that");
        if matches!(self.form, Form::Blocking(_)) && !self.is_inter() {
            // Being ready to repeat the call would add a fifth to a short one's time.
            let (root, call) =
                (self.root(), Collective { kind: self.kind, input, output, operator: self.operator });
            let mut operation = self.comm.core.lock().intra()?.call(root, call);
            return Ok(block(&mut operation)??);
        }
        self.run_each(move || Ok((input.clone(), output.clone(), || Ending::EMPTY)))
    }

    /// For each start, `prepare` gives the input, the output, and what to do at the end.
    #[inline(never)]
    pub fn run_each<E: FnOnce() -> Ending + Send + 'static>(
        self,
        prepare: impl Fn() -> Result<(Option<Memory>, Memory, E)> + Send + 'static,
    ) -> Result {
        let (root, Self { comm, role, operator, kind, form, .. }) = (self.root(), self);
        // Ranks may start persistent collectives in any order, so each has a communicator to itself.
        let own = matches!(form, Form::Persistent(_))
            .then(|| comm.core.lock().duplicate().map(|core| Box::new(Mutex::new(core))));
        let own: Option<Box<Mutex<Core>>> = own.transpose()?;
        let describe = move || {
            prepare().map(|(input, output, end)| {
                (Collective { kind, input, output, operator: operator.clone() }, move |()| end())
            })
        };
        if comm.remote.is_none() {
            return form.run(comm, move |comm| {
                let (call, end) = describe()?;
                Ok(Step::Run(own.as_deref().unwrap_or(&comm.core).lock().intra()?.call(root, call).map(end)))
            });
        }
        let root = root.map(if role == Role::Root { Root::Local } else { Root::Remote });
        form.run(comm, move |comm| {
            let ((call, end), mut core) = (describe()?, own.as_deref().unwrap_or(&comm.core).lock());
            if role == Role::Bystander {
                core.inter()?.stand_by();
                return Ok(Step::Done(Status::EMPTY));
            }
            Ok(Step::Run(core.inter()?.call(root, call).map(end)))
        })
    }
}
