//! Has the linker put the code of everyday work together, as `order.ld` lists it, and pack the relocations.
//!
//! Linux maps a program 64 KiB at a time, so code that is scattered costs each new process many faults and much memory.

use std::env::var;
use std::path::PathBuf;
use std::process::Command;

#[allow(clippy::print_stdout)]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=order.ld");
    if var("PROFILE")? != "release" || var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(());
    }
    let order = format!("-Wl,-T,{}/order.ld", var("CARGO_MANIFEST_DIR")?);
    // The second makes a table that each process reads a fiftieth as long.
    for argument in [&order, "-Wl,-z,pack-relative-relocs"] {
        if works(argument)? {
            println!("cargo::rustc-link-arg-bins={argument}");
        }
    }
    Ok(())
}

/// Not every linker and loader knows these, and Segue is the same without them.
fn works(argument: &str) -> Result<bool, Box<dyn std::error::Error>> {
    let out = PathBuf::from(var("OUT_DIR")?);
    std::fs::write(out.join("trial.rs"), "fn main() {}")?;
    let mut build = Command::new(var("RUSTC")?);
    build.current_dir(&out).args(["trial.rs", "--target", &var("TARGET")?, &format!("-Clink-arg={argument}")]);
    build.args(var("CARGO_ENCODED_RUSTFLAGS")?.split('\x1f').filter(|flag| !flag.is_empty()));
    build.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Ok(build.output()?.status.success()
        && Command::new(out.join("trial")).output().is_ok_and(|ran| ran.status.success()))
}
