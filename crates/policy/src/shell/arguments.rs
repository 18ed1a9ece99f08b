//! The files and hosts that a command's arguments name.

use super::Walker;
use super::read_only::FILELESS;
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
        let sees_hidden = searches
            || (name == "rg"
                && (has_letter("u.g")
                    || has_long(&["--hidden", "--no-ignore", "--unrestricted", "--glob", "--iglob"])));
        let deep = searches || name == "rg" || writes_all || COPIERS.contains(&&*name);
        let is_operand = |word: &Word| word.known().is_none_or(|text| !text.starts_with('-'));
        let (first, last) = (args.iter().position(is_operand), args.iter().rposition(is_operand));
        let (mut touches, mut hosts, mut files) = (vec![], vec![], 0);
        for (at, arg) in args.iter().enumerate().filter(|_| !FILELESS.contains(&&*name) && name != "printf") {
            let write = is_operand(arg)
                && (writes_all
                    || (COPIERS.contains(&&*name) && Some(at) == last)
                    || arg.known().is_some_and(|text| name == "dd" && text.starts_with("of=")));
            let Some(text) = arg.known() else {
                // Of any other program, a word that cannot be told is more likely a message than a file.
                touches.extend((write || self.only_reads(&name, &[])).then(|| Touch::unknown(write)));
                continue;
            };
            hosts
                .extend(host_of(text).or_else(|| {
                    matches!(&*name, "curl" | "wget").then(|| host_of(&format!("any://{text}"))).flatten()
                }));
            let named = paths_in(text).flat_map(|path| self.touches(&Word::Known(path.into()), write));
            let is_pattern = SEARCHERS.contains(&&*name)
                && Some(at) == first
                && !has_letter("ef")
                && !has_long(&["--file", "--regexp", "--expr"]);
            // What comes first may also be a flag's value, so it counts if it is there.
            let counts = |touch: &Touch| {
                !is_pattern
                    || self.has_written
                    || touch.real.as_ref().is_none_or(|real| self.world.exists(real) != Some(false))
            };
            let named: Vec<_> = named.filter(counts).collect();
            files += named
                .iter()
                .filter(|touch| {
                    is_operand(arg)
                        && !is_pattern
                        && touch.real.as_ref().is_none_or(|real| self.world.exists(real) != Some(false))
                })
                .count();
            // What is moved is read too, and under another name it would be no secret.
            touches.extend(
                named
                    .iter()
                    .filter(|_| write && matches!(&*name, "mv" | "ln") && Some(at) != last)
                    .map(|touch| Touch { write: false, ..touch.clone() }),
            );
            touches.extend(named.into_iter().map(|touch| Touch { deep, ..touch }));
        }
        // With no operand it works where it is.
        if standing == Standing::ReadOnly && files == 0 && !FILELESS.contains(&&*name) {
            touches
                .extend(self.touches(&Word::Known(".".into()), false).into_iter().map(|touch| Touch { deep, ..touch }));
        }
        if sees_hidden && !has_long(&["--include"]) {
            let secrets: Vec<_> =
                touches.iter().filter_map(|touch| touch.real.as_deref()).flat_map(|dir| self.secrets_in(dir)).collect();
            touches.extend(secrets);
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

    /// Those at the top of a directory, where they mostly are. Looking further would cost a search of its own.
    fn secrets_in(&self, dir: &std::path::Path) -> Vec<Touch> {
        let names = self.world.list(dir).unwrap_or_default().into_iter().filter(|name| is_secret(name.as_ref()));
        names.map(|name| Touch::new(false, Some(dir), &name, self.world)).collect()
    }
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
