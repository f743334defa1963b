//! Recognises a call that is like the last, whose checks and plan then hold for it too.

use std::sync::Arc;

use crate::{
    Call, Context, Fault, Forced, Kind, Map, Partners, Split, element::Signature, layout::View, op::Traits,
};

/// The length, the unit and the type of a buffer.
type Shape = (usize, usize, Signature);

#[derive(Debug, PartialEq)]
struct Arguments {
    kind: Kind,
    root: Option<usize>,
    operator: Option<(Traits, Signature)>,
    input: Option<Shape>,
    output: Shape,
    is_growable: bool,
    is_absent: bool,
    /// The rank, the sizes of both groups, and which is the first.
    place: (usize, usize, usize, bool),
    forced: Forced,
}

/// All that a call's role depends on.
#[derive(Debug, Default)]
pub(crate) struct Precedent {
    arguments: Option<Arguments>,
    splits: (Option<Split>, Option<Split>),
    map: Arc<Map>,
    neighbors: Option<Arc<Partners>>,
}

impl Precedent {
    /// Says whether the call is like the last. From now on it is the last.
    #[inline]
    pub fn covers(&mut self, call: &mut Call<'_>, context: Context<'_>) -> Result<bool, Fault> {
        let shape = |view: &View<'_>| (view.len(), view.unit(), view.signature());
        let (input, output) =
            call.buffers.views().map(|(input, output)| (input.as_ref().map(shape), shape(&output)))?;
        let arguments = Arguments {
            kind: call.kind,
            root: call.root,
            operator: call.operator.map(|operator| (operator.traits(), operator.signature())),
            input,
            output,
            is_growable: call.buffers.is_growable(),
            is_absent: call.buffers.is_absent(),
            place: (context.rank, context.ranks, context.remote, context.is_second),
            forced: *context.forced,
        };
        let splits = call.buffers.splits();
        let is_alike = self.arguments.as_ref() == Some(&arguments)
            && (self.splits.0.as_ref(), self.splits.1.as_ref()) == splits
            && Arc::ptr_eq(&self.map, context.map)
            && self.neighbors.as_ref().map(Arc::as_ptr) == context.neighbors.map(Arc::as_ptr);
        if !is_alike {
            (self.arguments, self.splits) = (Some(arguments), (splits.0.cloned(), splits.1.cloned()));
            (self.map, self.neighbors) = (context.map.clone(), context.neighbors.cloned());
        }
        Ok(is_alike)
    }

    pub fn clear(&mut self) {
        self.arguments = None;
    }
}
