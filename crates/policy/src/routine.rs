//! The commands that a person can judge by hearing them.

const LONGEST_BYTES: usize = 80;

/// They build, test or record the project's own files, and reach nothing else unless its code does.
const ROUTINE: [&str; 22] = [
    "cargo build",
    "cargo check",
    "cargo clippy",
    "cargo fmt",
    "cargo test",
    "git add",
    "go build",
    "go test",
    "go vet",
    "make check",
    "make test",
    "npm run build",
    "npm run lint",
    "npm run test",
    "npm test",
    "pnpm test",
    "pytest",
    "python -m pytest",
    "python3 -m pytest",
    "ruff check",
    "tsc",
    "yarn test",
];

/// Any other flag might name a program to run or a place to write.
const FLAGS: [&str; 10] =
    ["-p", "-q", "-v", "-x", "--all", "--all-targets", "--check", "--quiet", "--release", "--workspace"];

pub fn is_routine(command: &str) -> bool {
    let is_plain = |word: &str| {
        let is_name = word.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:".contains(c));
        FLAGS.contains(&word) || word == "./..." || (is_name && !word.starts_with(['-', '/']) && !word.contains(".."))
    };
    let fits = |start: &&str| match command.strip_prefix(*start) {
        Some("") => true,
        // A further word for `make` is a further target.
        Some(rest) => {
            !start.starts_with("make") && rest.strip_prefix(' ').is_some_and(|rest| rest.split(' ').all(is_plain))
        }
        None => false,
    };
    command.len() <= LONGEST_BYTES && ROUTINE.iter().any(fits)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_plain_build_or_test_is_routine() {
        for command in ["cargo test", "cargo test -p cart totals", "go test ./...", "pytest -q tests/a.py::b"] {
            assert!(super::is_routine(command), "{command}");
        }
        for command in [
            "cargo test; rm x",
            "cargo test\nrm x",
            "cargo test $(x)",
            "cargo test --config a",
            "cargo testx",
            "pytest ../other",
            "pytest /etc",
            "make test deploy",
            "git push",
            "rm -rf build",
        ] {
            assert!(!super::is_routine(command), "{command}");
        }
    }
}
