//! Each thread has a keeper that runs this binary. Linked at a fixed address, they share its tables; otherwise each
//! relocates a copy of its own, which is most of a keeper's memory and part of every command's start.

fn main() {
    let is = |name, value| std::env::var(name).is_ok_and(|set| set == value);
    if is("CARGO_CFG_TARGET_OS", "linux") && is("CARGO_CFG_TARGET_ENV", "gnu") {
        #[allow(clippy::print_stdout)]
        {
            println!("cargo::rustc-link-arg-bins=-no-pie\ncargo::rerun-if-changed=build.rs");
        }
    }
}
