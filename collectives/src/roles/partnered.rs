//! Calls in which a rank sends to some ranks and receives from others.

use std::sync::Arc;

use super::{Resolver, Unknown};
use crate::{Fault, Kind, Partners, Split, algorithms};

impl Resolver<'_> {
    /// A call on an intercommunicator. The other group's ranks are numbered after this one's.
    pub(super) fn between_groups(
        &mut self,
        remote: usize,
        root: Option<usize>,
        encoded: bool,
    ) -> Result<(), Fault> {
        let (kind, others) = (self.kind, self.ranks..self.ranks + remote);
        let (mut to, mut from) = match root {
            None => (others.clone(), others),
            Some(root) if root == self.rank => (others, 0..0),
            Some(root) if root < self.ranks => (0..0, 0..0),
            Some(root) => (0..0, root..root + 1),
        };
        if matches!(kind, Kind::Gather | Kind::Gatherv | Kind::Reduce) {
            (to, from) = (from, to);
        }
        let (sends, receives, len) = (!to.is_empty(), !from.is_empty(), self.role.task.input.len);
        let partners = Arc::new(Partners::new(to, from));
        let folds = matches!(kind, Kind::Reduce | Kind::Allreduce | Kind::ReduceScatter) && !encoded;
        (self.role.algorithms, self.role.task.folds) = (algorithms::between_groups(kind, folds), folds);
        if sends && self.buffers.is_absent() {
            return Err(self.absent_at_root());
        }
        match kind {
            Kind::Barrier => {
                (self.role.task.received, self.role.task.partners) =
                    (Split::equal(0, remote), Some(partners));
                return Ok(());
            }
            Kind::Broadcast if receives => self.follow_root()?,
            Kind::Broadcast => self.role.shared = sends.then_some((len, 0)),
            Kind::Reduce | Kind::Allreduce if folds => {
                self.role.shared = Some((len, 0));
                if receives {
                    self.fit(&Split::equal(len, 1))?;
                }
            }
            _ => return self.with_partners(partners, encoded),
        }
        self.role.task.partners = Some(partners);
        Ok(())
    }

    /// A call whose sizes only its pairs of ranks agree on.
    pub(super) fn with_partners(&mut self, partners: Arc<Partners>, encoded: bool) -> Result<(), Fault> {
        let kind = self.kind;
        if self.input.is_none() {
            return Err(Fault::argument(
                "data",
                format!("is in place, which this {} cannot be", kind.name()),
            ));
        }
        let (ways, slots) =
            (partners.destinations.len(), if self.role.task.folds { 1 } else { partners.slots });
        let equal = !kind.varies() && !encoded;
        self.role.task.sent = match kind {
            _ if ways == 0 || !kind.deals() => Split::default(),
            Kind::Scatter | Kind::ReduceScatter => self.own().parts(ways)?,
            _ if equal => self.own().equal_parts(kind, ways)?,
            _ => self.own().listed_parts(kind, ways)?,
        };
        (self.role.task.partners, self.role.task.received_as) = (Some(partners), Some(self.output.signature));
        self.role.task.received = if self.buffers.is_growable() {
            (self.role.unknown, self.role.equal_parts) = (Some(Unknown::Lengths), equal);
            Split::equal(0, slots)
        } else if slots == 0 {
            Split::default()
        } else if equal {
            self.output.equal_parts(kind, slots)?
        } else {
            self.output.listed_parts(kind, slots)?
        };
        Ok(())
    }
}
