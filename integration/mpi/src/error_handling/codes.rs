//! Error codes and their texts. The library's own codes are just their classes.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicI32, Ordering},
};

use crate::prelude::*;

/// A class or a code of the program's.
struct Added {
    class: i32,
    text: Option<Vec<u8>>,
}

static ADDED: Mutex<BTreeMap<i32, Added>> = Mutex::new(BTreeMap::new());
/// What last went wrong, for each class.
static LATEST: Mutex<BTreeMap<i32, String>> = Mutex::new(BTreeMap::new());
/// The attribute `MPI_LASTUSEDCODE`.
pub static LAST_CLASS: AtomicI32 = AtomicI32::new(ERR_LASTCODE);

fn predefined(code: i32) -> Option<&'static str> {
    CLASS_NAMES.iter().find(|(class, _)| *class == code).map(|&(_, name)| name)
}

pub(super) fn name_of(code: i32) -> String {
    predefined(code).map_or_else(|| format!("error code {code}"), String::from)
}

pub(super) fn own_text(code: i32) -> Option<String> {
    Some(String::from_utf8_lossy(ADDED.lock().get(&code)?.text.as_ref()?).into())
}

pub(super) fn note_latest(function: &str, error: &Error) {
    if error.code != SUCCESS && predefined(error.code).is_some() {
        LATEST.lock().insert(error.code, format!("{function}: {}", error.message));
    }
}

fn class_of(code: i32) -> Result<i32> {
    let class = predefined(code).map(|_| code).or_else(|| Some(ADDED.lock().get(&code)?.class));
    class.ok_or_else(|| error!(ERR_ARG, "{code} is no error code"))
}

/// Changes what the program has added, which must include `code` if that is given.
fn change<T>(code: Option<i32>, change: impl FnOnce(&mut BTreeMap<i32, Added>) -> Result<T>) -> Result<T> {
    let mut added = ADDED.lock();
    if let Some(code) = code {
        ensure!(added.contains_key(&code), ERR_ARG, "{code} is no error code that the program has added");
    }
    let outcome = change(&mut added);
    let last = added.iter().rfind(|(code, entry)| **code == entry.class);
    LAST_CLASS.store(last.map_or(ERR_LASTCODE, |(&class, _)| class), Ordering::Relaxed);
    outcome
}

fn add(class: Option<i32>, new: &Cell<i32>) -> Result {
    change(None, |added| {
        let code = added.last_key_value().map_or(ERR_LASTCODE, |(&last, _)| last) + 1;
        added.insert(code, Added { class: class.unwrap_or(code), text: None });
        new.set(code);
        Ok(())
    })
}

fn remove(code: i32, is_class: bool) -> Result {
    change(Some(code), |added| {
        let Added { class, text } = &added[&code];
        ensure!(
            (*class == code) == is_class,
            ERR_ARG,
            "{code} is {} class",
            if is_class { "no" } else { "a" }
        );
        let has_codes = added.iter().any(|(&other, entry)| other != code && entry.class == code);
        ensure!(text.is_none() && !has_codes, ERR_ARG, "{code} still has a string or codes");
        added.remove(&code);
        Ok(())
    })
}

fn set_text(code: i32, text: Option<&[u8]>) -> Result {
    change(Some(code), |added| {
        added.entry(code).and_modify(|entry| entry.text = text.map(Vec::from));
        Ok(())
    })
}

pub fn add_error_class(class: &Cell<i32>) -> Result {
    add(None, class)
}

pub fn add_error_code(class: i32, code: &Cell<i32>) -> Result {
    ensure!(class_of(class)? == class, ERR_ARG, "{class} is no class");
    add(Some(class), code)
}

pub fn add_error_string(code: i32, text: &[u8]) -> Result {
    ensure!(
        text.len() < MAX_ERROR_STRING as usize,
        ERR_ARG,
        "`string` is longer than MPI_MAX_ERROR_STRING allows"
    );
    set_text(code, Some(text))
}

pub fn remove_error_class(class: i32) -> Result {
    remove(class, true)
}

pub fn remove_error_code(code: i32) -> Result {
    remove(code, false)
}

pub fn remove_error_string(code: i32) -> Result {
    set_text(code, None)
}

pub fn error_class(code: i32, class: &Cell<i32>) -> Result {
    class_of(code).map(|found| class.set(found))
}

pub fn error_string(code: i32, string: Array<u8>, len: &Cell<i32>) -> Result {
    class_of(code)?;
    let text = match (predefined(code), LATEST.lock().get(&code)) {
        (Some(name), Some(latest)) => format!("{name}, last from {latest}").into(),
        (Some(name), None) => name.into(),
        (None, _) => ADDED.lock().get(&code).and_then(|entry| entry.text.clone()).unwrap_or_default(),
    };
    string.write_text(&text, MAX_ERROR_STRING).map(|written| len.set(written))
}
