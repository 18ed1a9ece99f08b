//! How large a soak is. The defaults are the short form.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

pub struct Plan {
    pub seed: u64,
    pub threads: usize,
    /// For how long faults are dealt. Each kind is dealt at least once, however long that takes.
    pub length: Duration,
    pub binary: PathBuf,
}

impl Plan {
    pub fn from_environment() -> Self {
        Self {
            seed: setting("SEGUE_SOAK_SEED").unwrap_or(1),
            threads: setting("SEGUE_SOAK_THREADS").unwrap_or(8),
            length: Duration::from_secs(setting("SEGUE_SOAK_SECONDS").unwrap_or(12)),
            binary: setting("SEGUE_SOAK_BINARY").unwrap_or(crate::room::SEGUE.into()),
        }
    }
}

fn setting<T: FromStr>(name: &str) -> Option<T> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} cannot be {text:?}")))
}

/// However a soak fails, its last word is how to repeat it.
impl Drop for Plan {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("The soak failed with {self}");
        }
    }
}

impl std::fmt::Display for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { seed, threads, length, binary } = self;
        write!(f, "seed {seed}, {threads} threads, {} s, {}", length.as_secs(), binary.display())
    }
}
