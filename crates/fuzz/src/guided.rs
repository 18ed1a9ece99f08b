//! Hands the test's thread to libFuzzer, which ends the process.

use std::ffi::{CString, c_char, c_int};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use libfuzzer_sys as _;

/// libFuzzer's own timeout works only on the main thread, where no test runs.
const PATIENCE: Duration = Duration::from_secs(10);

static PROPERTY: OnceLock<fn(&[u8])> = OnceLock::new();
static RUNNING: Mutex<Option<(Instant, Vec<u8>)>> = Mutex::new(None);

type Callback = unsafe extern "C" fn(*const u8, usize) -> c_int;

#[allow(unsafe_code)]
unsafe extern "C" {
    fn LLVMFuzzerRunDriver(count: *mut c_int, arguments: *mut *const *const c_char, callback: Callback) -> c_int;
}

#[allow(unsafe_code)]
unsafe extern "C" fn run_one(bytes: *const u8, length: usize) -> c_int {
    // SAFETY: libFuzzer passes an allocation of that length, which outlives the call.
    let input = unsafe { std::slice::from_raw_parts(bytes, length) };
    *RUNNING.lock().expect("no holder panics") = Some((Instant::now(), input.to_vec()));
    crate::run(*PROPERTY.get().expect("it is set first"), input);
    0
}

fn watch() {
    loop {
        std::thread::sleep(Duration::from_secs(1));
        let running = RUNNING.lock().expect("no holder panics").clone();
        if let Some((_, input)) = running.filter(|(since, _)| since.elapsed() > PATIENCE) {
            eprintln!("it hangs on:\n{}", crate::line_of(&input));
            std::process::abort();
        }
    }
}

#[allow(unsafe_code)]
pub fn explore(corpus: &[Vec<u8>], property: fn(&[u8])) {
    let variable = |name| std::env::var(name).expect("`.ci/fuzz` sets it");
    let (dir, flags) = (variable("SEGUE_FUZZ_DIR"), variable("SEGUE_FUZZ_FLAGS"));
    for (number, input) in corpus.iter().enumerate() {
        std::fs::write(format!("{dir}/seed-{number}"), input).expect("the directory can be written");
    }
    PROPERTY.set(property).expect("one target runs in a process");
    std::thread::spawn(watch);
    let words = ["fuzz", &dir].into_iter().chain(flags.split_whitespace());
    let words: Vec<_> = words.map(|word| CString::new(word).expect("a variable has no NUL")).collect();
    let pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).chain([std::ptr::null()]).collect();
    // SAFETY: these are `argc` and `argv` as C has them, and they outlive the call.
    let status = unsafe { LLVMFuzzerRunDriver(&mut (words.len() as c_int), &mut pointers.as_ptr(), run_one) };
    assert_eq!(status, 0);
}
