//! Ships the launcher and the program to hosts that lack them. Copies lie in the user's cache there.

use std::{
    env, fs,
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};

use super::{lookup::find_program, protocol::Order};

/// The line with which a host asks for the launcher.
pub const WANTED: &str = "rankwise wanted\n";
/// A copy that is this old goes when another comes.
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

/// Starts an agent of version `$1`: at `$0`, on the `PATH`, or from a copy with hash `$2` and length `$3`.
pub const BOOTSTRAP: &str = concat!(
    r#"for r in "$0" rankwise; do test "$("$r" --version 2>/dev/null </dev/null)" = "$1" && exec "$r" agent; done; "#,
    r#"d=${XDG_CACHE_HOME:-$HOME/.cache}/rankwise/$2; test -x "$d/rankwise" || { "#,
    r#"mkdir -p "$d" && echo rankwise wanted && head -c "$3" >"$d/$$" && test $(wc -c <"$d/$$") -eq "$3" && "#,
    r#"chmod 700 "$d/$$" && mv "$d/$$" "$d/rankwise" || { rm -f "$d/$$"; exit 1; }; }; exec "$d/rankwise" agent"#,
);

/// A file to ship.
pub struct Shipment {
    pub bytes: Vec<u8>,
    pub digest: String,
}

pub struct Shipments {
    pub launcher: Shipment,
    pub program: Shipment,
}

impl Shipment {
    fn read(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let hash = ring::digest::digest(&ring::digest::SHA256, &bytes);
        Ok(Self { bytes, digest: data_encoding::HEXLOWER.encode(&hash.as_ref()[..16]) })
    }
}

impl Shipments {
    pub fn load(order: &Order) -> Result<Self> {
        let here = Order { needs_directory: false, ..order.clone() };
        Ok(Self {
            launcher: Shipment::read(&env::current_exe()?)?,
            program: Shipment::read(&find_program(&here)?)?,
        })
    }
}

/// The very program that the launcher has, if this host has it too.
pub fn find(order: &Order, digest: &str) -> Option<PathBuf> {
    let is_same = |path: &PathBuf| Shipment::read(path).is_ok_and(|own| own.digest == digest);
    find_program(order).ok().filter(is_same).or_else(|| Some(place_of(order, digest)).filter(is_same))
}

pub fn store(order: &Order, digest: &str, bytes: &[u8]) -> Result<PathBuf> {
    let (path, folder) = (place_of(order, digest), cache().join(digest));
    let store = || {
        remove_old_copies();
        fs::create_dir_all(&folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(bytes)?;
        #[cfg(unix)]
        file.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        anyhow::Ok(file.into_temp_path().persist(&path)?)
    };
    store().with_context(|| format!("cannot copy the program to {}", path.display()))?;
    Ok(path)
}

fn cache() -> PathBuf {
    let set = env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty());
    set.map_or_else(|| env::home_dir().unwrap_or_default().join(".cache"), PathBuf::from).join("rankwise")
}

fn place_of(order: &Order, digest: &str) -> PathBuf {
    cache().join(digest).join(Path::new(&order.program).file_name().unwrap_or_default())
}

fn remove_old_copies() {
    let own = env::current_exe().unwrap_or_default();
    for copy in
        fs::read_dir(cache()).into_iter().flatten().flatten().filter(|copy| !own.starts_with(copy.path()))
    {
        let age = copy
            .metadata()
            .and_then(|metadata| metadata.modified())
            .ok()
            .and_then(|time| time.elapsed().ok());
        if age > Some(KEPT_FOR) {
            fs::remove_dir_all(copy.path()).ok();
        }
    }
}
