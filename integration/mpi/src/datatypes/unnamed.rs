//! Predefined datatypes that a program asks for by their properties.

use super::{
    Class, DATATYPES, Recipe,
    predefined::{PAIRS, pair},
};
use crate::prelude::*;

/// The same question gets the same handle.
static GIVEN: Mutex<Vec<Arc<Datatype>>> = Mutex::new(Vec::new());

fn once(recipe: Recipe, new: &Cell<Handle>, make: impl FnOnce(Handle, Recipe) -> Datatype) -> Result {
    let mut given = GIVEN.lock();
    let handle = given.iter().find(|known| known.recipe.is_like(&recipe)).map(|known| known.handle);
    new.set(handle.unwrap_or_else(|| {
        DATATYPES.add_with(|handle| {
            let made = Arc::new(make(handle, recipe));
            given.push(made.clone());
            made
        })
    }));
    Ok(())
}

fn like(named: Handle, recipe: Recipe, new: &Cell<Handle>) -> Result {
    let named = Datatype::get(named)?;
    once(recipe, new, |handle, recipe| {
        Datatype::new(handle, named.map.clone(), named.contents.clone(), recipe)
    })
}

/// Chooses as gfortran's `SELECTED_REAL_KIND` does.
fn by_precision(
    combiner: i32,
    precision: i32,
    range: i32,
    choices: [Handle; 4],
    new: &Cell<Handle>,
) -> Result {
    ensure!([precision, range] != [UNDEFINED; 2], ERR_ARG, "`p` and `r` are both undefined");
    let extended = if cfg!(target_arch = "x86_64") { (18, 4931) } else { (0, 0) };
    let found = [(6, 37), (15, 307), extended, (33, 4931)]
        .iter()
        .position(|&(digits, exponent)| precision <= digits && range <= exponent);
    let found =
        found.ok_or_else(|| error!(ERR_ARG, "no REAL has {precision} digits and a range of {range}"))?;
    like(choices[found], Recipe::new(combiner, false).integers([precision, range]), new)
}

pub fn type_create_f90_real(precision: i32, range: i32, new: &Cell<Handle>) -> Result {
    by_precision(COMBINER_F90_REAL, precision, range, [REAL4, REAL8, LONG_DOUBLE, REAL16], new)
}

pub fn type_create_f90_complex(precision: i32, range: i32, new: &Cell<Handle>) -> Result {
    by_precision(
        COMBINER_F90_COMPLEX,
        precision,
        range,
        [COMPLEX8, COMPLEX16, C_LONG_DOUBLE_COMPLEX, COMPLEX32],
        new,
    )
}

pub fn type_create_f90_integer(range: i32, new: &Cell<Handle>) -> Result {
    let named = match range {
        ..=2 => INTEGER1,
        3..=4 => INTEGER2,
        5..=9 => INTEGER4,
        10..=18 => INTEGER8,
        19..=38 => INTEGER16,
        _ => fail!(ERR_ARG, "no INTEGER has {range} digits"),
    };
    like(named, Recipe::new(COMBINER_F90_INTEGER, false).integers([range]), new)
}

pub fn type_match_size(class: i32, size: i32, datatype: &Cell<Handle>) -> Result {
    let choices: &[Handle] = match class {
        TYPECLASS_INTEGER => &[INTEGER1, INTEGER2, INTEGER4, INTEGER8, INTEGER16],
        TYPECLASS_REAL => &[REAL2, REAL4, REAL8, REAL16],
        TYPECLASS_COMPLEX => &[COMPLEX4, COMPLEX8, COMPLEX16, COMPLEX32],
        TYPECLASS_LOGICAL => &[LOGICAL1, LOGICAL2, LOGICAL4, LOGICAL8, LOGICAL16],
        _ => fail!(ERR_ARG, "`typeclass` is {class}, which is none"),
    };
    let found = choices
        .iter()
        .find(|&&choice| Datatype::get(choice).is_ok_and(|choice| choice.map.size() == size as usize));
    found
        .map(|&found| datatype.set(found))
        .ok_or_else(|| error!(ERR_ARG, "no type of that class has {size} bytes"))
}

pub fn type_get_value_index(value: Handle, index: Handle, new: &Cell<Handle>) -> Result {
    let parts = [Datatype::get(value)?.into_owned(), Datatype::get(index)?.into_owned()];
    let class = |part: &Datatype| {
        part.primitive().filter(|primitive| !primitive.is_complex).map(|primitive| primitive.class)
    };
    let named = PAIRS.iter().find(|(_, named)| *named == [value, index]).map(|&(handle, _)| handle);
    let is_reducible =
        matches!(class(&parts[0]), Some(Class::Signed | Class::Unsigned | Class::Real | Class::Extended))
            && matches!(class(&parts[1]), Some(Class::Signed | Class::Unsigned));
    if named.is_some() || !is_reducible {
        new.set(named.unwrap_or(DATATYPE_NULL));
        return Ok(());
    }
    once(Recipe::new(COMBINER_VALUE_INDEX, false).of(parts.clone()), new, |handle, recipe| {
        pair(handle, parts, recipe)
    })
}
