//! Values that a program hangs on communicators and datatypes.

use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};

use crate::{error_handling::LAST_CLASS, prelude::*};

static KEYS: Table<Key> = Table::new("attribute key", ERR_KEYVAL);

#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Communicator,
    Datatype,
}

/// How a value is passed.
#[derive(Clone, Copy)]
enum Convention {
    Pointer,
    /// Fortran's `INTEGER(MPI_ADDRESS_KIND)`.
    Address,
    /// A plain `INTEGER`, in Fortran's oldest calls.
    Integer,
}

/// A value. C gets a pointer to one that Fortran has set.
#[derive(Clone)]
enum Value {
    Pointer(usize),
    Address(Arc<usize>),
    Integer(Arc<i32>),
}

struct Key {
    number: i32,
    owner: Owner,
    copy: usize,
    delete: usize,
    state: usize,
    convention: Convention,
    /// Its number stays until its last value has gone too.
    is_freed: AtomicBool,
}

/// One object's, the oldest first. No lock is held during a callback.
#[derive(Default)]
pub struct Attributes(Mutex<Vec<(Arc<Key>, Value)>>);

impl Convention {
    fn of(language: Language, in_fortran: Self) -> Self {
        if language == Language::C { Self::Pointer } else { in_fortran }
    }

    fn keep(self, word: usize) -> Value {
        match self {
            Self::Pointer => Value::Pointer(word),
            Self::Address => Value::Address(word.into()),
            Self::Integer => Value::Integer((word as i32).into()),
        }
    }

    fn show(self, value: &Value) -> usize {
        match (self, value) {
            (_, Value::Pointer(word)) => *word,
            (Self::Pointer, Value::Address(word)) => Arc::as_ptr(word).expose_provenance(),
            (Self::Pointer, Value::Integer(number)) => Arc::as_ptr(number).expose_provenance(),
            (_, Value::Address(word)) => **word,
            (_, Value::Integer(number)) => **number as usize,
        }
    }
}

impl Key {
    fn create(
        owner: Owner,
        [copy, delete, state]: [usize; 3],
        convention: Convention,
        key: &Cell<i32>,
    ) -> Result {
        let make = |handle: Handle| {
            Arc::new(Self {
                number: handle.number(),
                owner,
                copy,
                delete,
                state,
                convention,
                is_freed: false.into(),
            })
        };
        key.set(KEYS.add_with(make).number());
        Ok(())
    }

    fn get(number: i32, owner: Owner) -> Result<Arc<Self>> {
        ensure!(
            !(TAG_UB..=UNIVERSE_SIZE).contains(&number),
            ERR_KEYVAL,
            "key {number} is predefined, and only to be read"
        );
        let key = KEYS.get(number.into())?;
        ensure!(key.owner == owner, ERR_KEYVAL, "key {number} is for another kind of object");
        Ok(key)
    }

    fn free(key: &Cell<i32>, owner: Owner) -> Result {
        if !Self::get(key.get(), owner)?.is_freed.swap(true, Ordering::Relaxed) {
            KEYS.release(key.get().into())?;
        }
        key.set(KEYVAL_INVALID);
        Ok(())
    }

    fn copy(&self, object: Handle, value: &Value) -> Result<Option<Value>> {
        let Self { number, state, copy, convention, .. } = *self;
        let (word, mut new, mut flag) = (convention.show(value), 0usize, 0i32);
        let code = match (copy, convention) {
            (COMM_NULL_COPY_FN, _) => return Ok(None),
            (COMM_DUP_FN, _) => return Ok(Some(value.clone())),
            (_, Convention::Pointer) => {
                callback!(copy, (object, number, state, word, &raw mut new, &raw mut flag) -> i32)
            }
            (_, Convention::Address) => {
                subroutine!(copy, (&object.number(), &number, &state, &word, &raw mut new, &raw mut flag))
            }
            (_, Convention::Integer) => {
                let (state, word, mut narrow) = (state as i32, word as i32, 0i32);
                let code = subroutine!(
                    copy,
                    (&object.number(), &number, &state, &word, &raw mut narrow, &raw mut flag)
                );
                new = narrow as usize;
                code
            }
        };
        Error::check_callback(code, "copy").map(|()| (flag != 0).then(|| convention.keep(new)))
    }

    fn delete(&self, object: Handle, value: &Value) -> Result {
        let Self { number, state, delete, convention, .. } = *self;
        let word = convention.show(value);
        let code = match convention {
            _ if delete == COMM_NULL_DELETE_FN => SUCCESS,
            Convention::Pointer => callback!(delete, (object, number, word, state) -> i32),
            Convention::Address => subroutine!(delete, (&object.number(), &number, &word, &state)),
            Convention::Integer => {
                subroutine!(delete, (&object.number(), &number, &(word as i32), &(state as i32)))
            }
        };
        Error::check_callback(code, "delete")
    }
}

impl Attributes {
    fn find(&self, number: i32, owner: Owner) -> Result<Option<(Arc<Key>, Value)>> {
        Key::get(number, owner).map(|_| self.0.lock().iter().find(|(key, _)| key.number == number).cloned())
    }

    fn add(&self, key: Arc<Key>, value: Value) {
        KEYS.retain(key.number.into(), &key);
        self.0.lock().push((key, value));
    }

    fn get(
        &self,
        key: i32,
        owner: Owner,
        value: &Cell<usize>,
        flag: &Cell<i32>,
        language: Language,
    ) -> Result {
        let found = self.find(key, owner)?;
        flag.set(found.is_some().into());
        found.inspect(|(_, found)| value.set(Convention::of(language, Convention::Address).show(found)));
        Ok(())
    }

    fn set(&self, object: Handle, key: i32, owner: Owner, value: Value) -> Result {
        let key = Key::get(key, owner)?;
        self.delete(object, key.number, owner)?;
        self.add(key, value);
        Ok(())
    }

    fn delete(&self, object: Handle, key: i32, owner: Owner) -> Result {
        self.find(key, owner)?.map_or(Ok(()), |entry| self.remove(object, entry))
    }

    fn remove(&self, object: Handle, (key, value): (Arc<Key>, Value)) -> Result {
        key.delete(object, &value)?;
        // The callback may have deleted it already.
        if self.0.lock().extract_if(.., |(present, _)| Arc::ptr_eq(present, &key)).count() > 0 {
            KEYS.release(key.number.into())?;
        }
        Ok(())
    }

    /// Deletes all, the newest first.
    pub fn clear(&self, object: Handle) -> Result {
        let newest = || self.0.lock().last().cloned();
        std::iter::from_fn(newest).try_for_each(|entry| self.remove(object, entry))
    }

    /// Gives a duplicate what the keys' callbacks let it have.
    pub fn copy_to(&self, object: Handle, duplicate: &Self) -> Result {
        let entries = self.0.lock().clone();
        for (key, value) in entries {
            if let Some(copy) = key.copy(object, &value)? {
                duplicate.add(key, copy);
            }
        }
        Ok(())
    }
}

pub fn clear_predefined_datatypes() -> Result {
    Datatype::all_predefined().try_for_each(|datatype| datatype.attributes.clear(datatype.handle))
}

fn predefined(key: i32) -> Option<Option<&'static AtomicI32>> {
    static FIXED: [(i32, AtomicI32); 5] = [
        (TAG_UB, AtomicI32::new(i32::MAX)),
        (IO, AtomicI32::new(ANY_SOURCE)),
        (HOST, AtomicI32::new(PROC_NULL)),
        (WTIME_IS_GLOBAL, AtomicI32::new(0)),
        (APPNUM, AtomicI32::new(0)),
    ];
    match key {
        LASTUSEDCODE => Some(Some(&LAST_CLASS)),
        UNIVERSE_SIZE => Some(None),
        _ => FIXED.iter().find(|(fixed, _)| *fixed == key).map(|(_, value)| Some(value)),
    }
}

pub fn comm_get_attr(
    comm: Handle,
    key: i32,
    value: &Cell<usize>,
    flag: &Cell<i32>,
    language: Language,
) -> Result {
    let comm = Communicator::get(comm)?;
    let Some(found) = predefined(key) else {
        return comm.attributes.get(key, Owner::Communicator, value, flag, language);
    };
    flag.set(found.is_some().into());
    found.inspect(|found| match language {
        Language::C => value.set(found.as_ptr().expose_provenance()),
        Language::Fortran => value.set(found.load(Ordering::Relaxed) as usize),
    });
    Ok(())
}

pub fn type_get_attr(
    datatype: Handle,
    key: i32,
    value: &Cell<usize>,
    flag: &Cell<i32>,
    language: Language,
) -> Result {
    Datatype::get(datatype)?.attributes.get(key, Owner::Datatype, value, flag, language)
}

pub fn comm_set_attr(comm: Handle, key: i32, value: usize, language: Language) -> Result {
    let value = Convention::of(language, Convention::Address).keep(value);
    Communicator::get(comm)?.attributes.set(comm, key, Owner::Communicator, value)
}

pub fn attr_put(comm: Handle, key: i32, value: usize, language: Language) -> Result {
    let value = Convention::of(language, Convention::Integer).keep(value);
    Communicator::get(comm)?.attributes.set(comm, key, Owner::Communicator, value)
}

pub fn type_set_attr(datatype: Handle, key: i32, value: usize, language: Language) -> Result {
    let value = Convention::of(language, Convention::Address).keep(value);
    Datatype::get(datatype)?.attributes.set(datatype, key, Owner::Datatype, value)
}

pub fn comm_delete_attr(comm: Handle, key: i32) -> Result {
    Communicator::get(comm)?.attributes.delete(comm, key, Owner::Communicator)
}

pub fn type_delete_attr(datatype: Handle, key: i32) -> Result {
    Datatype::get(datatype)?.attributes.delete(datatype, key, Owner::Datatype)
}

pub fn comm_create_keyval(
    copy: usize,
    delete: usize,
    key: &Cell<i32>,
    state: usize,
    language: Language,
) -> Result {
    Key::create(
        Owner::Communicator,
        [copy, delete, state],
        Convention::of(language, Convention::Address),
        key,
    )
}

pub fn keyval_create(
    copy: usize,
    delete: usize,
    key: &Cell<i32>,
    state: usize,
    language: Language,
) -> Result {
    Key::create(
        Owner::Communicator,
        [copy, delete, state],
        Convention::of(language, Convention::Integer),
        key,
    )
}

pub fn type_create_keyval(
    copy: usize,
    delete: usize,
    key: &Cell<i32>,
    state: usize,
    language: Language,
) -> Result {
    Key::create(Owner::Datatype, [copy, delete, state], Convention::of(language, Convention::Address), key)
}

pub fn comm_free_keyval(key: &Cell<i32>) -> Result {
    Key::free(key, Owner::Communicator)
}

pub fn type_free_keyval(key: &Cell<i32>) -> Result {
    Key::free(key, Owner::Datatype)
}
