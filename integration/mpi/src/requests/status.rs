//! Reading and changing a status.

use crate::prelude::*;

macro_rules! fields {
    ($($field:ident: $get:ident, $set:ident($kind:ty);)*) => {$(
        pub fn $get(status: &Cell<Status>, value: &Cell<i32>) -> Result {
            value.set(status.get().$field);
            Ok(())
        }

        pub fn $set(status: &Cell<Status>, value: $kind) -> Result {
            status.set(Status { $field: value.into(), ..status.get() });
            Ok(())
        }
    )*};
}

fields! {
    source: status_get_source, status_set_source(i32);
    tag: status_get_tag, status_set_tag(i32);
    error: status_get_error, status_set_error(i32);
    is_cancelled: test_cancelled, status_set_cancelled(bool);
}

pub fn status_set_elements(status: &Cell<Status>, datatype: Handle, count: i64) -> Result {
    let bytes = Datatype::get(datatype)?.bytes_of(natural(count, ERR_COUNT, "count")?);
    let bytes = bytes
        .and_then(|bytes| bytes.try_into().ok())
        .ok_or_else(|| error!(ERR_COUNT, "`count` is {count}, which overflows"))?;
    status.set(Status { bytes, ..status.get() });
    Ok(())
}

/// A status is the same in every language.
pub fn status_copy(from: &Cell<Status>, to: Option<&Cell<Status>>) -> Result {
    to.map(|to| to.set(from.get())).ok_or_else(|| error!(ERR_ARG, "the status to be written is null"))
}
