//! Has the linker put the code of everyday work together, as `order.ld` lists it.
//!
//! Linux maps a program 64 KiB at a time, so code that is scattered costs each new process many faults and much memory.

use std::env::var;
use std::path::Path;
use std::process::Command;

#[allow(clippy::print_stdout)]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=order.ld");
    if var("PROFILE")? != "release" || var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(());
    }
    let (order, out) = (format!("-Wl,-T,{}/order.ld", var("CARGO_MANIFEST_DIR")?), var("OUT_DIR")?);
    // Not every linker reads such a script, and Segue is the same without it.
    std::fs::write(Path::new(&out).join("trial.rs"), "fn main() {}")?;
    let mut trial = Command::new(var("RUSTC")?);
    trial.current_dir(out).args(["trial.rs", "--target", &var("TARGET")?, &format!("-Clink-arg={order}")]);
    trial.args(var("CARGO_ENCODED_RUSTFLAGS")?.split('\x1f').filter(|flag| !flag.is_empty()));
    trial.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    if trial.output()?.status.success() {
        println!("cargo::rustc-link-arg-bins={order}");
    }
    Ok(())
}
