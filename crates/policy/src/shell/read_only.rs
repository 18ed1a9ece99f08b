//! The commands that only read, unless an argument makes them write or run something.

use std::path::Path;

use super::Walker;
use crate::steps::Word;

/// They look at no file, so their arguments may be what another command printed.
pub const FILELESS: [&str; 16] = [
    ":", "basename", "dirname", "echo", "exit", "false", "id", "pwd", "seq", "sleep", "tr", "true", "uname", "which",
    "whoami", "expr",
];

/// Each with the letters and the long flags that make it write, run something, or read files that it does not name.
const READERS: [(&str, &str, &str); 31] = [
    ("cat", "", ""),
    ("cmp", "", ""),
    ("column", "", ""),
    ("comm", "", ""),
    ("cut", "", ""),
    ("df", "", ""),
    ("diff", "lr", "paginate recursive"),
    ("du", "LH", "files0-from dereference"),
    ("egrep", "R", "dereference-recursive"),
    ("fgrep", "R", "dereference-recursive"),
    ("file", "CfmzZ", "compile files-from magic-file uncompress"),
    ("grep", "R", "dereference-recursive"),
    ("head", "", ""),
    ("ls", "L", "dereference"),
    ("md5sum", "c", "check"),
    ("nl", "", ""),
    ("od", "", ""),
    ("paste", "", ""),
    ("readlink", "", ""),
    ("realpath", "", ""),
    ("rev", "", ""),
    ("rg", "zL", "pre pre-glob hostname-bin search-zip follow"),
    ("sha1sum", "c", "check"),
    ("sha256sum", "c", "check"),
    ("sort", "oT", "output compress-program files0-from temporary-directory"),
    ("stat", "", ""),
    ("tac", "", ""),
    ("tail", "", ""),
    ("tree", "oRl", "output"),
    ("wc", "", "files0-from"),
    ("jq", "fL", "from-file"),
];

const GIT_READERS: [&str; 13] = [
    "blame",
    "describe",
    "diff",
    "grep",
    "log",
    "ls-files",
    "ls-tree",
    "merge-base",
    "rev-list",
    "rev-parse",
    "shortlog",
    "show",
    "status",
];
const GIT_UNSAFE: &str =
    "output ext-diff textconv open-files-in-pager show-signature no-index untracked no-exclude-standard help";
const GIT_LISTING: [&str; 12] = [
    "-a",
    "-r",
    "-v",
    "-vv",
    "-l",
    "--list",
    "--all",
    "--remotes",
    "--verbose",
    "--show-current",
    "--merged",
    "--no-merged",
];
const FIND_UNSAFE: [&str; 8] = ["-delete", "-fprint", "-fprint0", "-fprintf", "-fls", "-files0-from", "-L", "-follow"];

/// Whether a rule's command is one that agents commonly run without asking.
pub fn is_reader(command: &str) -> bool {
    let mut words = command.split_whitespace();
    match words.next().unwrap_or_default() {
        "git" => words.next().is_none_or(|verb| GIT_READERS.contains(&verb) || verb == "branch"),
        name => {
            FILELESS.contains(&name)
                || ["find", "sed"].contains(&name)
                || READERS.iter().any(|(reader, ..)| *reader == name)
        }
    }
}

/// Long flags may be cut short, and short ones run together.
fn has_flag(args: &[&str], letters: &str, long: &str) -> bool {
    args.iter().any(|arg| match arg.strip_prefix("--") {
        Some(flag) => flag
            .split('=')
            .next()
            .is_some_and(|flag| !flag.is_empty() && long.split(' ').any(|known| known.starts_with(flag))),
        None => arg.starts_with('-') && arg.contains(|c| letters.contains(c)),
    })
}

impl Walker<'_> {
    pub(super) fn only_reads(&self, name: &str, args: &[Word]) -> bool {
        if FILELESS.contains(&name) {
            return !args.contains(&Word::Unknown);
        }
        let Some(args) = args.iter().map(Word::known).collect::<Option<Vec<_>>>() else { return false };
        let operands = || args.iter().filter(|arg| !arg.starts_with('-') || **arg == "-");
        match name {
            // With a variable's name, these evaluate what is in its brackets.
            "printf" => args.first().is_some_and(|format| {
                !format.starts_with('-')
                    && !format
                        .split('%')
                        .skip(1)
                        .any(|spec| spec.trim_start_matches(|c: char| !c.is_alphabetic()).starts_with('n'))
            }),
            "test" | "[" => !args.iter().any(|arg| matches!(*arg, "-v" | "-R") || arg.contains('[')),
            "set" => {
                !args.is_empty()
                    && args.iter().all(|arg| {
                        *arg == "pipefail"
                            || arg.strip_prefix('-').is_some_and(|letters| letters.chars().all(|c| "euxo".contains(c)))
                    })
            }
            "date" => args.iter().all(|arg| arg.starts_with('+') || matches!(*arg, "-u" | "-I" | "-R")),
            "uniq" => operands().count() <= 1 && !args.contains(&"--"),
            "sed" => {
                matches!(&args[..], ["-n", script, files @ ..] if is_printing(script) && files.iter().all(|file| !file.starts_with('-')))
            }
            "find" => !args.iter().any(|arg| FIND_UNSAFE.contains(arg)),
            "jq" if args
                .iter()
                .flat_map(|arg| arg.split(|c: char| !c.is_alphabetic()))
                .any(|word| ["env", "ENV", "import", "include"].contains(&word)) =>
            {
                false
            }
            "git" => self.git_only_reads(&args),
            _ => READERS.iter().any(|(reader, letters, long)| *reader == name && !has_flag(&args, letters, long)),
        }
    }

    fn git_only_reads(&self, mut args: &[&str]) -> bool {
        let is_here = |dir: &str| matches!(&self.dirs[..], [Some(here)] if self.world.resolve(here, dir.as_ref()).as_ref() == Some(here));
        loop {
            args = match args {
                ["--no-pager" | "--no-optional-locks", rest @ ..] => rest,
                ["-C", dir, rest @ ..] if is_here(dir) => rest,
                _ => break,
            };
        }
        // Files that an agent wrote could make a directory a repository, whose settings would name programs to run.
        let is_plain = |dir: &Path| {
            let mut below_root = dir.ancestors().take_while(|dir| !self.ground.roots.iter().any(|root| root == dir));
            crate::within(&self.ground.roots, dir).is_some()
                && below_root.all(|dir| self.world.exists(&dir.join("HEAD")) == Some(false))
        };
        let has_own_repository = |root: &std::path::PathBuf| {
            self.world.exists(&root.join(".git")) == Some(true) || self.world.exists(&root.join("HEAD")) != Some(true)
        };
        if self.has_written
            || !self.dirs.iter().all(|dir| dir.as_deref().is_some_and(is_plain))
            || !self.ground.roots.iter().all(has_own_repository)
        {
            return false;
        }
        match args {
            ["branch" | "tag", flags @ ..] => flags.iter().all(|flag| GIT_LISTING.contains(flag)),
            ["remote"] | ["remote", "-v"] | ["stash" | "worktree", "list"] | ["--version"] => true,
            // `--text` is a flag of its own, and no abbreviation.
            [command, rest @ ..] => {
                GIT_READERS.contains(command)
                    && !has_flag(
                        &rest.iter().copied().filter(|arg| *arg != "--text").collect::<Vec<_>>(),
                        if *command == "grep" { "O" } else { "" },
                        GIT_UNSAFE,
                    )
            }
            [] => false,
        }
    }
}

/// A script such as `10,20p`.
fn is_printing(script: &str) -> bool {
    script.split(';').all(|part| {
        part.strip_suffix('p').is_some_and(|lines| lines.chars().all(|c| c.is_ascii_digit() || ",$".contains(c)))
    })
}
