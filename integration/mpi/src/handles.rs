//! Objects by their handles.
//!
//! All kinds draw their numbers from one counter, so a freed handle or one of another kind finds nothing.

use std::{
    borrow::Cow,
    sync::atomic::{AtomicU32, Ordering},
};

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::prelude::*;

/// The standard keeps lower numbers for predefined handles, and a profiler may too.
const FIRST: u32 = 0x1000;

/// An object. A predefined one is only borrowed, which saves counting references.
pub type Found<T> = Cow<'static, Arc<T>>;

pub struct Table<T> {
    noun: &'static str,
    class: i32,
    /// With how often the program holds each handle.
    entries: Mutex<FxHashMap<Handle, (Arc<T>, usize)>>,
}

impl<T> Table<T> {
    pub const fn new(noun: &'static str, class: i32) -> Self {
        Self { noun, class, entries: Mutex::new(FxHashMap::with_hasher(FxBuildHasher)) }
    }

    pub fn add(&self, object: T) -> Handle {
        self.add_with(|_| Arc::new(object))
    }

    /// For objects that know their handles.
    pub fn add_with(&self, make: impl FnOnce(Handle) -> Arc<T>) -> Handle {
        static NEXT: AtomicU32 = AtomicU32::new(FIRST);
        let mut entries = self.entries.lock();
        loop {
            let number = NEXT.fetch_add(1, Ordering::Relaxed) & i32::MAX as u32;
            let handle = Handle(number as usize);
            if number >= FIRST && !entries.contains_key(&handle) {
                entries.insert(handle, (make(handle), 1));
                return handle;
            }
        }
    }

    pub fn get(&self, handle: Handle) -> Result<Arc<T>> {
        self.entries.lock().get(&handle).map(|(object, _)| object.clone()).ok_or_else(|| self.unknown(handle))
    }

    /// Gives the program an object once more, under its old `handle` unless another has that by now.
    pub fn retain(&self, handle: Handle, object: &Arc<T>) -> Handle {
        let mut entries = self.entries.lock();
        let (present, held) = entries.entry(handle).or_insert_with(|| (object.clone(), 0));
        if Arc::ptr_eq(present, object) {
            *held += 1;
            return handle;
        }
        drop(entries);
        self.add_with(|_| object.clone())
    }

    /// Whether releasing this handle would end it.
    pub fn is_last(&self, handle: Handle) -> bool {
        self.entries.lock().get(&handle).is_some_and(|&(_, held)| held == 1)
    }

    pub fn release(&self, handle: Handle) -> Result<Arc<T>> {
        let mut entries = self.entries.lock();
        let (object, held) = entries.remove(&handle).ok_or_else(|| self.unknown(handle))?;
        if held > 1 {
            entries.insert(handle, (object.clone(), held - 1));
        }
        Ok(object)
    }

    /// Releases the handle in `place`, and leaves `null` there.
    pub fn free(&self, place: &Cell<Handle>, null: Handle) -> Result {
        self.release(place.get())?;
        place.set(null);
        Ok(())
    }

    #[cold]
    fn unknown(&self, handle: Handle) -> Error {
        match handle.name() {
            Some(name) => error!(self.class, "{name} is no {} that this call takes", self.noun),
            None => error!(self.class, "{handle} is no {}; it may have been freed", self.noun),
        }
    }
}

/// The name that a program has given an object.
#[derive(Default)]
pub struct Name(Mutex<Vec<u8>>);

impl Name {
    pub fn of(handle: Handle) -> Self {
        Self(Mutex::new(handle.name().unwrap_or_default().into()))
    }

    pub fn set(&self, name: &[u8]) {
        *self.0.lock() = name.trim_ascii_end().into();
    }

    pub fn get(&self, name: Array<u8>, len: &Cell<i32>) -> Result {
        name.write_text(&self.0.lock(), MAX_OBJECT_NAME).map(|written| len.set(written))
    }
}
