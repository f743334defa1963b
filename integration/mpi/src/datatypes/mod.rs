//! Datatypes, and what can be asked of them.

mod construct;
mod contents;
mod data;
mod external;
mod packing;
mod predefined;
mod recipe;
mod typemap;
mod unnamed;

use std::{
    borrow::Cow,
    sync::atomic::{AtomicBool, Ordering},
};

pub use construct::*;
pub use contents::*;
pub use data::Data;
pub use packing::*;
pub use predefined::{Class, Primitive};
pub use recipe::*;
use typemap::Typemap;
pub use unnamed::*;

use crate::{attributes::Attributes, handles::Name, prelude::*};

static DATATYPES: Table<Datatype> = Table::new("datatype", ERR_TYPE);

pub struct Datatype {
    pub handle: Handle,
    pub map: Typemap,
    pub contents: Contents,
    pub attributes: Attributes,
    /// How many primitives it holds.
    elements: usize,
    recipe: Recipe,
    is_committed: AtomicBool,
    name: Name,
}

impl Datatype {
    fn new(handle: Handle, map: Typemap, contents: Contents, recipe: Recipe) -> Self {
        let (elements, is_committed) = (contents.elements(), recipe.is_predefined().into());
        Self {
            handle,
            map,
            contents,
            attributes: Attributes::default(),
            elements,
            recipe,
            is_committed,
            name: Name::of(handle),
        }
    }

    #[inline]
    pub fn get(handle: Handle) -> Result<Found<Self>> {
        match predefined::NAMED.get(handle.0.wrapping_sub(DATATYPE_NULL.0)) {
            Some(Some(named)) => Ok(Cow::Borrowed(named)),
            _ => DATATYPES.get(handle).map(Cow::Owned),
        }
    }

    #[inline]
    pub fn committed(handle: Handle) -> Result<Found<Self>> {
        let datatype = Self::get(handle)?;
        ensure!(
            datatype.is_committed.load(Ordering::Relaxed),
            ERR_TYPE,
            "the datatype needs MPI_Type_commit first"
        );
        Ok(datatype)
    }

    pub fn all_predefined() -> impl Iterator<Item = &'static Arc<Self>> {
        predefined::NAMED.iter().flatten()
    }

    /// A handle for the program, even if it has freed its own.
    pub fn retain(self: &Arc<Self>) -> Handle {
        if self.recipe.is_predefined() { self.handle } else { DATATYPES.retain(self.handle, self) }
    }

    /// Lends the program a handle.
    pub fn lend(self: &Arc<Self>, borrower: impl FnOnce(Handle)) {
        let handle = self.retain();
        borrower(handle);
        if !self.recipe.is_predefined() {
            DATATYPES.release(handle).ok();
        }
    }
}

pub fn type_commit(datatype: &Cell<Handle>) -> Result {
    Datatype::get(datatype.get()).map(|datatype| datatype.is_committed.store(true, Ordering::Relaxed))
}

pub fn type_free(place: &Cell<Handle>) -> Result {
    let (handle, datatype) = (place.get(), Datatype::get(place.get())?);
    ensure!(!datatype.recipe.is_predefined(), ERR_TYPE, "{handle} is predefined, and cannot be freed");
    if DATATYPES.is_last(handle) {
        datatype.attributes.clear(handle)?;
    }
    DATATYPES.free(place, DATATYPE_NULL)
}

pub fn type_dup(handle: Handle, new: &Cell<Handle>) -> Result {
    let old = Datatype::get(handle)?.into_owned();
    let (recipe, is_committed) =
        (Recipe::new(COMBINER_DUP, false).of([old.clone()]), old.is_committed.load(Ordering::Relaxed).into());
    let make = |handle| {
        Arc::new(Datatype {
            is_committed,
            ..Datatype::new(handle, old.map.clone(), old.contents.clone(), recipe)
        })
    };
    new.set(DATATYPES.add_with(make));
    old.attributes.copy_to(handle, &Datatype::get(new.get())?.attributes).inspect_err(|_| {
        type_free(new).ok();
        new.set(DATATYPE_NULL);
    })
}

pub fn type_size(datatype: Handle, size: Number<'_>) -> Result {
    Datatype::get(datatype).map(|datatype| size.set(datatype.map.size() as i64))
}

pub fn type_get_extent(datatype: Handle, start: Number<'_>, extent: Number<'_>) -> Result {
    let map = &Datatype::get(datatype)?.map;
    start.set(map.lower_bound() as i64);
    extent.set(map.extent() as i64);
    Ok(())
}

pub fn type_get_true_extent(datatype: Handle, start: Number<'_>, extent: Number<'_>) -> Result {
    let reach = Datatype::get(datatype)?.map.layout.reach();
    start.set(reach.start as i64);
    extent.set(reach.len() as i64);
    Ok(())
}

pub fn type_set_name(datatype: Handle, name: &[u8]) -> Result {
    Datatype::get(datatype).map(|datatype| datatype.name.set(name))
}

pub fn type_get_name(datatype: Handle, name: Array<u8>, len: &Cell<i32>) -> Result {
    match datatype {
        DATATYPE_NULL => Name::of(datatype).get(name, len),
        _ => Datatype::get(datatype)?.name.get(name, len),
    }
}

pub fn get_address(location: Address, address: Number<'_>) -> Result {
    address.set(location.pointer.expose_provenance() as i64);
    Ok(())
}

pub fn aint_add(base: i64, distance: i64) -> i64 {
    base.wrapping_add(distance)
}

pub fn aint_diff(one: i64, other: i64) -> i64 {
    one.wrapping_sub(other)
}
