//! Info objects.

use std::ffi::OsString;

use crate::{
    environment::{PROCESS, Process},
    prelude::*,
};

static INFOS: Table<Mutex<Info>> = Table::new("info object", ERR_INFO);

/// Keys and values, in the order in which they came.
#[derive(Clone, Default)]
pub struct Info(Vec<(Vec<u8>, Vec<u8>)>);

impl Info {
    pub fn of(pairs: impl IntoIterator<Item = (impl Into<Vec<u8>>, impl Into<Vec<u8>>)>) -> Self {
        Self(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }

    pub fn publish(self) -> Handle {
        INFOS.add(Mutex::new(self))
    }

    fn read<T>(handle: Handle, read: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        if handle == INFO_ENV {
            read(&Self::environment(PROCESS.get()))
        } else {
            read(&INFOS.get(handle)?.lock())
        }
    }

    /// A copy of an argument that may be `MPI_INFO_NULL`.
    pub fn hints(handle: Handle) -> Result<Self> {
        if handle == INFO_NULL { Ok(Self::default()) } else { Self::read(handle, |info| Ok(info.clone())) }
    }

    pub fn value(&self, key: &[u8]) -> Option<&[u8]> {
        self.0.iter().find(|(present, _)| present == key).map(|(_, value)| &value[..])
    }

    pub fn set(&mut self, key: &[u8], value: &[u8]) {
        match self.0.iter_mut().find(|(present, _)| present == key) {
            Some((_, present)) => *present = value.into(),
            None => self.0.push((key.into(), value.into())),
        }
    }

    fn environment(process: Option<&Process>) -> Self {
        let mut words = std::env::args_os();
        let level = process.map(|process| match process.level {
            THREAD_SINGLE => "MPI_THREAD_SINGLE",
            THREAD_FUNNELED => "MPI_THREAD_FUNNELED",
            THREAD_SERIALIZED => "MPI_THREAD_SERIALIZED",
            _ => "MPI_THREAD_MULTIPLE",
        });
        let facts = [
            ("command", words.next()),
            ("argv", Some(words.collect::<Vec<_>>().join(" ".as_ref()))),
            ("maxprocs", process.map(|process| process.world.size().to_string().into())),
            ("host", Some(gethostname::gethostname())),
            ("arch", Some(std::env::consts::ARCH.into())),
            ("wdir", std::env::current_dir().ok().map(OsString::from)),
            ("thread_level", level.map(OsString::from)),
        ];
        let known = facts.into_iter().filter_map(|(key, value)| Some((key, value?.into_encoded_bytes())));
        Self::of(known.filter(|(_, value)| (1..MAX_INFO_VAL as usize).contains(&value.len())))
    }
}

fn check_key(key: &[u8]) -> Result {
    let len = key.len();
    ensure!(
        (1..MAX_INFO_KEY as usize).contains(&len),
        ERR_INFO_KEY,
        "`key` has {len} characters, not 1 to {}",
        MAX_INFO_KEY - 1
    );
    Ok(())
}

fn look_up(info: Handle, key: &[u8], flag: &Cell<i32>, take: impl FnOnce(&[u8]) -> Result) -> Result {
    Info::read(info, |info| {
        check_key(key)?;
        let value = info.value(key);
        flag.set(value.is_some().into());
        value.map_or(Ok(()), take)
    })
}

pub fn info_create(info: &Cell<Handle>) -> Result {
    info.set(Info::default().publish());
    Ok(())
}

/// It says the same before and after `MPI_Init`, so it knows nothing of the job.
pub fn info_create_env(info: &Cell<Handle>) -> Result {
    info.set(Info::environment(None).publish());
    Ok(())
}

pub fn info_dup(info: Handle, new: &Cell<Handle>) -> Result {
    Info::read(info, |info| Ok(info.clone())).map(|copy| new.set(copy.publish()))
}

pub fn info_free(info: &Cell<Handle>) -> Result {
    INFOS.free(info, INFO_NULL)
}

pub fn info_set(info: Handle, key: &[u8], value: &[u8]) -> Result {
    let (info, len) = (INFOS.get(info)?, value.len());
    check_key(key)?;
    ensure!(
        len < MAX_INFO_VAL as usize,
        ERR_INFO_VALUE,
        "`value` has {len} characters, over {}",
        MAX_INFO_VAL - 1
    );
    info.lock().set(key, value);
    Ok(())
}

pub fn info_delete(info: Handle, key: &[u8]) -> Result {
    let info = INFOS.get(info)?;
    check_key(key)?;
    let was_there = info.lock().0.extract_if(.., |(present, _)| present == key).count() > 0;
    ensure!(was_there, ERR_INFO_NOKEY, "there is no key \"{}\"", key.escape_ascii());
    Ok(())
}

pub fn info_get(info: Handle, key: &[u8], len: i32, value: Array<u8>, flag: &Cell<i32>) -> Result {
    natural(len, ERR_ARG, "valuelen")?;
    look_up(info, key, flag, |found| value.write_text(found, len.saturating_add(1)).map(drop))
}

pub fn info_get_string(
    info: Handle,
    key: &[u8],
    room: &Cell<i32>,
    value: Array<u8>,
    flag: &Cell<i32>,
) -> Result {
    natural(room.get(), ERR_ARG, "buflen")?;
    look_up(info, key, flag, |found| match room.replace(found.len() as i32 + 1) {
        0 => Ok(()),
        room => value.write_text(found, room).map(drop),
    })
}

pub fn info_get_valuelen(info: Handle, key: &[u8], len: &Cell<i32>, flag: &Cell<i32>) -> Result {
    look_up(info, key, flag, |found| {
        len.set(found.len() as i32);
        Ok(())
    })
}

pub fn info_get_nkeys(info: Handle, keys: &Cell<i32>) -> Result {
    Info::read(info, |info| Ok(info.0.len())).map(|len| keys.set(len as i32))
}

pub fn info_get_nthkey(info: Handle, n: i32, key: Array<u8>) -> Result {
    Info::read(info, |info| key.write_text(&info.0[below(n, info.0.len(), ERR_ARG, "n")?].0, MAX_INFO_KEY))
        .map(drop)
}
