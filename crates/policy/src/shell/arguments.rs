//! The files and hosts that a command's arguments name.

use super::Walker;
use super::read_only::FILELESS;
use crate::Reach;
use crate::defaults::is_secret;
use crate::patterns::base_name;
use crate::steps::{Run, Standing, Step, Touch, Word, host_of};

/// They change every file that they name; the copiers only the last.
const WRITERS: [&str; 14] = [
    "chgrp", "chmod", "chown", "mkdir", "mv", "patch", "rm", "rmdir", "shred", "tee", "touch", "truncate", "unlink",
    "ln",
];
const COPIERS: [&str; 4] = ["cp", "install", "rsync", "scp"];
/// Their first operand is a pattern or a script, unless a flag brings that.
const SEARCHERS: [&str; 6] = ["grep", "egrep", "fgrep", "rg", "sed", "jq"];
/// They show names and sizes, and nothing of what a file holds.
const LISTERS: [&str; 9] = ["ls", "stat", "du", "find", "tree", "test", "[", "realpath", "readlink"];
/// An operand of these may be a host with no scheme.
const CONNECTORS: [&str; 8] = ["curl", "wget", "ssh", "scp", "sftp", "rsync", "nc", "telnet"];
/// The flags whose value is no file.
const PLAIN_VALUES: [(&str, &str); 8] = [
    ("git", "-m --message"),
    ("cut", "-d"),
    ("sort", "-t"),
    ("paste", "-d"),
    ("column", "-s"),
    ("grep", "-A -B -C -m --include"),
    ("egrep", "-A -B -C -m --include"),
    ("rg", "-A -B -C -m -t -g --glob --iglob"),
];
const MAX_NAMED_BYTES: usize = 4096;

impl Walker<'_> {
    /// A command that runs no other.
    pub(super) fn ordinary(&mut self, words: Vec<Word>, standing: Standing) {
        let (name, args) = (base_name(words[0].known().unwrap_or_default()), &words[1..]);
        let known: Vec<_> = args.iter().filter_map(Word::known).collect();
        let has_letter = |letters: &str| {
            known
                .iter()
                .any(|arg| arg.starts_with('-') && !arg.starts_with("--") && arg.contains(|c| letters.contains(c)))
        };
        let has_long = |flags: &[&str]| known.iter().any(|arg| flags.iter().any(|flag| arg.starts_with(flag)));
        let in_place = matches!(&*name, "sed" | "perl") && (has_letter("i") || has_long(&["--in-place"]));
        let writes_all = WRITERS.contains(&&*name) || in_place || (name == "find" && known.contains(&"-delete"));
        let searches = name.ends_with("grep") && (has_letter("rd") || has_long(&["--rec", "--dir"]));
        let reach = match &*name {
            "rg" if has_letter("u.g")
                || has_long(&["--hidden", "--no-ignore", "--unrestricted", "--glob", "--iglob"]) =>
            {
                Reach::All
            }
            "rg" => Reach::Unignored,
            _ if searches || writes_all || name == "diff" || COPIERS.contains(&&*name) => Reach::All,
            _ => Reach::Nothing,
        };
        let plain_values =
            PLAIN_VALUES.iter().filter(|(program, _)| *program == name).flat_map(|(_, flags)| flags.split(' '));
        let is_plain_value = |at: usize| {
            let (before, own) =
                (at.checked_sub(1).and_then(|at| args[at].known()), args[at].known().unwrap_or_default());
            let is_sure = !args[..at].iter().any(|arg| arg.known() == Some("--"))
                && (name != "git" || matches!(known.first(), Some(&"commit" | &"tag" | &"merge")));
            is_sure && plain_values.clone().any(|flag| before == Some(flag) || own.starts_with(flag))
        };
        let is_operand =
            |at: &usize| args[*at].known().is_none_or(|text| !text.starts_with('-')) && !is_plain_value(*at);
        let (first, last) = ((0..args.len()).find(is_operand), (0..args.len()).rfind(is_operand));
        let places = COPIERS.contains(&&*name) || matches!(&*name, "mv" | "ln");
        let target = if places && has_letter("t") && name != "rsync" { first } else { last };
        let (mut touches, mut hosts, mut files) = (vec![], vec![], 0);
        for (at, arg) in args
            .iter()
            .enumerate()
            .filter(|(at, _)| !FILELESS.contains(&&*name) && name != "printf" && !is_plain_value(*at))
        {
            let write = (is_operand(&at) && (writes_all || (places && Some(at) == target)))
                || arg.known().is_some_and(|text| {
                    (name == "dd" && text.starts_with("of=")) || (places && text.starts_with("--target"))
                });
            let connects = CONNECTORS.contains(&&*name);
            let Some(text) = arg.known() else {
                // Of any other program, a word that cannot be told is more likely a message than a file.
                touches.extend((write || self.only_reads(&name, &[])).then(|| Touch::unknown(write)));
                hosts.extend(connects.then_some(None));
                continue;
            };
            hosts.extend(host_in(text, connects).map(Some));
            let is_pattern = SEARCHERS.contains(&&*name)
                && Some(at) == first
                && !has_letter("ef")
                && !has_long(&["--file", "--regexp", "--expr"]);
            let stands_alone = |at: usize| {
                let letters = args[at].known().and_then(|flag| flag.strip_prefix('-'));
                is_plain_value(at) || letters.is_some_and(|letters| letters.chars().all(|c| "nirlwvcFoq".contains(c)))
            };
            if is_pattern && (0..at).all(stands_alone) {
                continue;
            }
            // After other flags it may be the value of one, so it counts if it is there.
            let is_there =
                |touch: &Touch| touch.real.as_ref().is_none_or(|real| self.world.exists(real) != Some(false));
            let named = paths_in(text).flat_map(|path| self.touches(&Word::Known(path.into()), write));
            let named: Vec<_> = named.filter(|touch| !is_pattern || self.has_written || is_there(touch)).collect();
            files += named.iter().filter(|touch| is_operand(&at) && !is_pattern && is_there(touch)).count();
            if let Some(dir) =
                target.filter(|target| places && at != *target && is_operand(&at)).and_then(|at| args[at].known())
            {
                touches.extend(
                    self.touches(&Word::Known(format!("{dir}/{}", text.rsplit('/').next().unwrap_or_default())), true),
                );
                // What is moved is read too, and under another name it would be no secret.
                touches.extend(named.iter().filter(|_| write).map(|touch| Touch { write: false, ..touch.clone() }));
            }
            touches.extend(named.into_iter().map(|touch| Touch { reach, ..touch }));
        }
        // With no operand it works where it is.
        if standing == Standing::ReadOnly && files == 0 && name != "diff" && !FILELESS.contains(&&*name) {
            touches.extend(
                self.touches(&Word::Known(".".into()), false).into_iter().map(|touch| Touch { reach, ..touch }),
            );
        }
        if searches || matches!(&*name, "rg" | "diff") {
            let wanted = name_filters(&known);
            let is_wanted = |path: &std::path::PathBuf| {
                let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
                is_secret(path) && (wanted.is_empty() || wanted.iter().any(|ending| name.ends_with(ending)))
            };
            let dirs = touches.iter().filter_map(|touch| touch.real.as_deref());
            let secrets: Vec<_> = dirs.flat_map(|dir| self.world.below(dir, reach).paths).filter(is_wanted).collect();
            touches.extend(secrets.iter().map(|path| Touch::new(false, None, &path.to_string_lossy(), self.world)));
        }
        if LISTERS.contains(&&*name) {
            touches.retain(|touch| {
                touch.write
                    || !touch
                        .real
                        .as_deref()
                        .is_some_and(|real| is_secret(real) && crate::within(&self.ground.roots, real).is_some())
            });
        }
        self.has_written |= standing == Standing::NeedsRule && (writes_all || COPIERS.contains(&&*name));
        self.push(Step::Run(Run { words, standing, touches, hosts }));
    }
}

/// The endings that a search is limited to, as by `--include=*.rs`. Any other kind of filter counts as none.
fn name_filters(args: &[&str]) -> Vec<String> {
    let value = |(at, arg): (usize, &&str)| match arg.split_once('=') {
        Some(("--include" | "--glob", glob)) => Some(glob.to_lowercase()),
        None if matches!(*arg, "--include" | "--glob" | "-g") => args.get(at + 1).map(|glob| glob.to_lowercase()),
        _ => (arg.starts_with("--i") || arg.starts_with("--exclude=") || arg.starts_with("-g")).then(String::new),
    };
    let ending =
        |glob: String| Some(glob.strip_prefix("*.").filter(|rest| rest.chars().all(char::is_alphanumeric))?.to_owned());
    args.iter()
        .enumerate()
        .filter_map(value)
        .filter(|glob| !glob.starts_with('!'))
        .map(ending)
        .collect::<Option<_>>()
        .unwrap_or_default()
}

/// The host that an argument seems to name, for rules that forbid.
fn host_in(arg: &str, may_be_bare: bool) -> Option<String> {
    let rest = match arg.split_once("://") {
        Some((_, rest)) => rest,
        None => Some(arg).filter(|arg| may_be_bare || (arg.contains('@') && arg.contains(':')))?,
    };
    let host = rest.split(['/', '?', '#']).next()?.rsplit('@').next()?.split(':').next()?;
    host_of(&format!("any://{host}"))
}

/// What could be a path in an argument: all of it, a flag's value, or what follows `@` or a revision's colon.
fn paths_in(arg: &str) -> impl Iterator<Item = &str> {
    let is_flag = arg.starts_with('-');
    let after = |mark: char| arg.split_once(mark).map(|(_, rest)| rest);
    // In `-nf.env`, any letter could be the last of the flags.
    let letters = if is_flag && !arg.starts_with("--") {
        2..arg.len().min(arg[1..].find(|c: char| !c.is_ascii_alphanumeric()).map_or(3, |at| at + 2))
    } else {
        0..0
    };
    let attached = letters.filter_map(|at| arg.get(at..));
    let parts = [
        Some(arg).filter(|arg| !is_flag || arg.contains('/')),
        after('='),
        after('@'),
        after(':').filter(|rest| !rest.starts_with('/')),
    ];
    parts
        .into_iter()
        .flatten()
        .chain(attached)
        .filter(|path| !path.is_empty() && path.len() <= MAX_NAMED_BYTES && !path.contains("://"))
}
