//! Starting and ending, and what a program can ask about its surroundings.
#![allow(unsafe_code, reason = "it calls the C library")]

use std::{
    sync::{
        LazyLock, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, ThreadId},
    time::Instant,
};

use rankwise::{Comm, Mailbox, Settings};

use crate::{attributes, info::Info, prelude::*, requests::orphans};

/// This process, from `MPI_Init` on.
pub struct Process {
    pub world: Arc<Communicator>,
    pub itself: Arc<Communicator>,
    /// All ranks, out of the program's way.
    pub private: Mutex<Option<Comm>>,
    pub level: i32,
    main: ThreadId,
}

pub static PROCESS: OnceLock<Process> = OnceLock::new();
static IS_FINALIZED: AtomicBool = AtomicBool::new(false);

#[inline]
pub fn process() -> Result<&'static Process> {
    ensure!(!IS_FINALIZED.load(Ordering::Relaxed), ERR_OTHER, "MPI_Finalize has been called");
    PROCESS.get().ok_or_else(|| error!(ERR_OTHER, "MPI_Init has not been called"))
}

/// Waits for this rank's operations. Unless threads call side by side, a deadlock is an error.
#[inline]
pub fn block<F: Future>(future: F) -> Result<F::Output> {
    let Process { world, level, .. } = process()?;
    let output = if *level == THREAD_MULTIPLE {
        rankwise::block_on(future)
    } else {
        Mailbox::block_alone(world, future)?
    };
    orphans::tend();
    Ok(output)
}

/// Ends this process, and with it the job. Its exit handlers write out what Fortran holds back, and find MPI ended.
pub fn exit(code: i32) -> ! {
    static FIRST: OnceLock<i32> = OnceLock::new();
    IS_FINALIZED.store(true, Ordering::Relaxed);
    let is_first = FIRST.set(if code % 256 == 0 { 1 } else { code }).is_ok();
    // SAFETY: none of these has conditions, as `exit` is called only once.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        if is_first { libc::exit(*FIRST.wait()) } else { libc::_exit(*FIRST.wait()) }
    }
}

fn print_by_lines() {
    unsafe extern "C" {
        #[cfg_attr(target_vendor = "apple", link_name = "__stdoutp")]
        static stdout: *mut libc::FILE;
    }
    // SAFETY: it is the C library's own stream, and gets no buffer of ours.
    unsafe {
        libc::fflush(stdout);
        libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0);
    }
}

pub fn init() -> Result {
    init_thread(THREAD_SINGLE, &Cell::new(0))
}

pub fn init_thread(level: i32, provided: &Cell<i32>) -> Result {
    ensure!(PROCESS.get().is_none(), ERR_OTHER, "MPI_Init has been called before");
    let is_known = [THREAD_SINGLE, THREAD_FUNNELED, THREAD_SERIALIZED, THREAD_MULTIPLE].contains(&level);
    ensure!(is_known, ERR_ARG, "`required` is {level}, which is no level of thread support");
    // The launcher reads through a pipe, where C would hold back what a rank said before it was stopped.
    print_by_lines();
    let world = rankwise::block_on(Settings::from_env()?.without_call_sites().init())?;
    let mut itself = world.channel_among(&world.group().include([world.rank()])?, "self")?;
    itself.set_name("self");
    let private = Mutex::new(Some(world.channel("mpi")?));
    let (world, itself) =
        (Communicator::predefined(COMM_WORLD, world), Communicator::predefined(COMM_SELF, itself));
    PROCESS.get_or_init(|| Process { world, itself, private, level, main: thread::current().id() });
    provided.set(level);
    Ok(())
}

pub fn finalize() -> Result {
    let Process { world, itself, private, .. } = process()?;
    for comm in [itself, world] {
        comm.attributes.clear(comm.handle)?;
    }
    attributes::clear_predefined_datatypes()?;
    let mut all = private.lock().take().ok_or_else(|| error!(ERR_OTHER, "another thread has called it"))?;
    // Waiting here lets a deadlock show. A rank that is lost is no reason not to end.
    let _lost = block(all.barrier())?;
    orphans::cancel();
    IS_FINALIZED.store(true, Ordering::Relaxed);
    Ok(rankwise::block_on(all.shutdown())?)
}

pub fn abort(_: Handle, code: i32) -> Result {
    let rank = PROCESS.get().map_or("a rank".into(), |process| format!("rank {}", process.world.rank()));
    crate::error_handling::say(format_args!("{rank} called MPI_Abort with code {code}"));
    exit(code)
}

pub fn initialized(flag: &Cell<i32>) -> Result {
    flag.set(PROCESS.get().is_some().into());
    Ok(())
}

pub fn finalized(flag: &Cell<i32>) -> Result {
    flag.set(IS_FINALIZED.load(Ordering::Relaxed).into());
    Ok(())
}

pub fn query_thread(provided: &Cell<i32>) -> Result {
    process().map(|process| provided.set(process.level))
}

pub fn is_thread_main(flag: &Cell<i32>) -> Result {
    process().map(|process| flag.set((process.main == thread::current().id()).into()))
}

pub fn pcontrol(_: i32) -> Result {
    Ok(())
}

pub fn wtime() -> f64 {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    ORIGIN.elapsed().as_secs_f64()
}

pub fn wtick() -> f64 {
    1e-9
}

pub fn alloc_mem(size: i64, info: Handle, base: &Cell<usize>) -> Result {
    Info::hints(info)?;
    // SAFETY: any size may be asked for.
    let memory = unsafe { libc::malloc(natural(size, ERR_ARG, "size")?.max(1)) };
    ensure!(!memory.is_null(), ERR_NO_MEM, "there is no memory for {size} bytes");
    base.set(memory.expose_provenance());
    Ok(())
}

pub fn free_mem(base: Address) -> Result {
    // SAFETY: the standard allows only what `alloc_mem` gave.
    unsafe { libc::free(base.pointer.cast()) };
    Ok(())
}

pub fn get_processor_name(name: Array<u8>, len: &Cell<i32>) -> Result {
    name.write_text(gethostname::gethostname().as_encoded_bytes(), MAX_PROCESSOR_NAME)
        .map(|written| len.set(written))
}

pub fn get_library_version(version: Array<u8>, len: &Cell<i32>) -> Result {
    let text = concat!("rankwise ", env!("CARGO_PKG_VERSION"));
    version.write_text(text.as_bytes(), MAX_LIBRARY_VERSION_STRING).map(|written| len.set(written))
}

pub fn get_version(version: &Cell<i32>, subversion: &Cell<i32>) -> Result {
    version.set(VERSION);
    subversion.set(SUBVERSION);
    Ok(())
}

pub fn get_hw_resource_info(info: &Cell<Handle>) -> Result {
    crate::info::info_create(info)
}

pub fn abi_get_version(major: &Cell<i32>, minor: &Cell<i32>) -> Result {
    major.set(ABI_VERSION);
    minor.set(ABI_SUBVERSION);
    Ok(())
}

pub fn abi_get_info(info: &Cell<Handle>) -> Result {
    info.set(Info::of(["aint", "count", "offset"].map(|kind| (format!("mpi_{kind}_size"), "8"))).publish());
    Ok(())
}

pub fn abi_get_fortran_info(info: &Cell<Handle>) -> Result {
    let sizes = [("logical", "4"), ("integer", "4"), ("real", "4"), ("double_precision", "8")];
    let sizes = sizes.map(|(kind, size)| (format!("mpi_{kind}_size"), size));
    let sized = [
        ("logical", &[1, 2, 4, 8, 16][..]),
        ("integer", &[1, 2, 4, 8, 16]),
        ("real", &[2, 4, 8, 16]),
        ("complex", &[4, 8, 16, 32]),
    ];
    let kinds = sized.iter().flat_map(|(kind, sizes)| sizes.iter().map(move |size| format!("{kind}{size}")));
    let supported =
        kinds.chain(["double_complex".into()]).map(|kind| (format!("mpi_{kind}_supported"), "true"));
    info.set(Info::of(sizes.into_iter().chain(supported)).publish());
    Ok(())
}

pub fn abi_get_fortran_booleans(size: i32, truth: Address, falsehood: Address, is_set: &Cell<i32>) -> Result {
    ensure!([1, 2, 4, 8, 16].contains(&size), ERR_ARG, "`logical_size` is {size}, which no LOGICAL has");
    for (address, value) in [(truth, 1), (falsehood, 0)] {
        let bytes = address.bytes(0..size as usize)?;
        bytes.fill(0);
        bytes[if cfg!(target_endian = "little") { 0 } else { size as usize - 1 }] = value;
    }
    is_set.set(1);
    Ok(())
}

pub fn abi_set_fortran_info(_: Handle) -> Result {
    fail!(ERR_ABI, "this library already knows its Fortran compiler")
}

pub fn abi_set_fortran_booleans(_: i32, _: Address, _: Address) -> Result {
    abi_set_fortran_info(INFO_NULL)
}
