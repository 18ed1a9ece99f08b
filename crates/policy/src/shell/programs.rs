//! The programs that run other programs, or that change the shell itself.

use super::Walker;
use crate::patterns::{base_name, system_name};
use crate::steps::{Run, Standing, Step, Word};

const SHELLS: [&str; 6] = ["sh", "bash", "zsh", "dash", "ksh", "ash"];

/// A program that runs the rest of its arguments: its flags that stand alone, those that take a value, and how many
/// operands come before the command. Any other flag is not understood.
struct Wrapper(&'static str, &'static str, &'static str, usize);

/// These add nothing of their own, so only what they run needs a rule.
const PLAIN: [Wrapper; 10] = [
    Wrapper("builtin", "", "", 0),
    Wrapper("command", "-p", "", 0),
    Wrapper("env", "-i -0 -", "-u", 0),
    Wrapper("exec", "-c -l", "", 0),
    Wrapper("nice", "", "-n", 0),
    Wrapper("noglob", "", "", 0),
    Wrapper("stdbuf", "-oL -eL -o0 -e0", "-o -e -i", 0),
    Wrapper("time", "-p -v", "", 0),
    Wrapper("timeout", "--foreground --preserve-status -v", "-s -k", 1),
    Wrapper("xargs", "-0 -r -t -n1 -I{} --null --no-run-if-empty", "-n -P -I -L -d", 0),
];

/// These need a rule too.
const POWERFUL: [Wrapper; 5] = [
    Wrapper("busybox", "", "", 0),
    Wrapper("doas", "-n", "-u", 0),
    Wrapper("nohup", "", "", 0),
    Wrapper("setsid", "-f -w", "", 0),
    Wrapper("sudo", "-n -E -H -k", "-u -g", 0),
];

/// Somewhere among their arguments is a command or a line.
const RUNNERS: [&str; 26] = [
    "bunx",
    "caffeinate",
    "chroot",
    "chrt",
    "conda",
    "direnv",
    "docker",
    "fish",
    "flock",
    "hyperfine",
    "ionice",
    "ltrace",
    "npx",
    "nsenter",
    "parallel",
    "perf",
    "poetry",
    "runuser",
    "script",
    "ssh",
    "strace",
    "su",
    "taskset",
    "unshare",
    "uv",
    "watch",
];
const MAX_GUESSES: usize = 32;

impl Wrapper {
    /// The command that it would run.
    fn inner<'a>(&self, mut args: &'a [Word]) -> Option<&'a [Word]> {
        let Self(_, alone, valued, operands) = self;
        while let Some(flag) = args.first().and_then(Word::known).filter(|word| word.starts_with('-')) {
            let among = |flags: &str| flags.split(' ').any(|known| known == flag);
            args = args.get(
                if flag == "--" || among(alone) {
                    1
                } else {
                    among(valued).then_some(2).filter(|_| args.get(1).is_some_and(|value| value.known().is_some()))?
                }..,
            )?;
            if flag == "--" {
                break;
            }
        }
        args.get(..*operands)?.iter().all(|operand| operand.known().is_some()).then(|| &args[*operands..])
    }
}

impl Walker<'_> {
    pub(super) fn run(&mut self, words: Vec<Word>) {
        let Some((first, args)) = words.split_first() else { return };
        let Some(program) = first.known() else { return self.opaque("which program it runs cannot be told") };
        let (name, own) = (base_name(program), system_name(program).is_some_and(|name| name == base_name(name)));
        let wrapper = |table: &'static [Wrapper]| table.iter().find(|wrapper| wrapper.0 == name);
        let mut standing = if own { Standing::Passing } else { Standing::NeedsRule };
        let text = |at: usize| args.get(at).and_then(Word::known);
        match &*name {
            "command" if matches!(text(0), Some("-v" | "-V")) => {}
            // The daemon judges what these go on to do.
            "segue" if own && (text(0), text(1)) == (Some("mcp"), Some("call")) && !args.contains(&Word::Unknown) => {
                standing = Standing::ReadOnly
            }
            "env" if args.is_empty() => standing = Standing::NeedsRule,
            "cd" | "pushd" => return self.change_directory(&words),
            "popd" | "source" | "." => {
                if text(0).is_none_or(|file| file.starts_with("/dev/")) && name != "popd" {
                    self.opaque("it runs text that cannot be told");
                }
                let stays = text(0).is_some_and(|file| file.ends_with("/bin/activate"));
                self.ordinary(words, Standing::NeedsRule);
                return self.may_also_be_in(if stays { &[] } else { &[None] });
            }
            "export" if args.iter().all(|arg| arg.known().is_some_and(|arg| !arg.starts_with('-'))) => {
                args.iter()
                    .filter_map(Word::known)
                    .for_each(|arg| self.assign(arg.split('=').next().unwrap_or_default()));
            }
            "eval" | "trap" => match args
                .iter()
                .take(if name == "trap" { 1 } else { usize::MAX })
                .map(Word::known)
                .collect::<Option<Vec<_>>>()
            {
                Some(parts) if name == "eval" || parts != ["--"] => self.line(&parts.join(" ")),
                _ => self.opaque("it runs text that cannot be told"),
            },
            "alias" | "hash" | "enable" | "shopt" | "let" | "declare" | "typeset" | "local" | "mapfile"
            | "readarray" => {
                self.opaque(format!("`{name}` changes how the shell reads the rest"));
            }
            _ if SHELLS.contains(&&*name) => standing = standing_of(self.shell(args) && own),
            "find" => return self.find(words),
            _ if RUNNERS.contains(&&*name) => {
                self.guess(args);
                return self.ordinary(words, Standing::NeedsRule);
            }
            _ => {
                match wrapper(&PLAIN).map(|plain| (plain, own)).or(wrapper(&POWERFUL).map(|powerful| (powerful, false)))
                {
                    Some((wrapper, adds_nothing)) => {
                        self.wrapped(wrapper, args);
                        standing = standing_of(adds_nothing);
                    }
                    None => {
                        let standing =
                            if own && self.only_reads(&name, args) { Standing::ReadOnly } else { Standing::NeedsRule };
                        return self.ordinary(words, standing);
                    }
                }
            }
        }
        self.push(Step::Run(Run { words, standing, touches: vec![], hosts: vec![] }));
    }

    fn wrapped(&mut self, wrapper: &Wrapper, args: &[Word]) {
        let Some(mut inner) = wrapper.inner(args).map(<[Word]>::to_vec) else {
            return self.opaque(format!("the options of `{}` are not known", wrapper.0));
        };
        let settings = inner.iter().map_while(|word| Some(word.known()?.split_once('=')?.0.to_owned()));
        for name in settings.filter(|_| matches!(wrapper.0, "env" | "sudo")).collect::<Vec<_>>() {
            self.assign(&name);
            inner.remove(0);
        }
        match wrapper.0 {
            "env" if inner.is_empty() => return self.ordinary(vec![Word::Known("env".into())], Standing::NeedsRule),
            // What it reads may be put anywhere in the command, a script included.
            "xargs" if args.iter().filter_map(Word::known).any(|arg| arg.starts_with("-I")) => {
                let flags = &args[..args.len() - inner.len()];
                let mark =
                    flags.windows(2).rev().find(|pair| pair[0].known() == Some("-I")).and_then(|pair| pair[1].known());
                fill(&mut inner, mark.unwrap_or("{}"));
            }
            "xargs" if !inner.is_empty() => inner.push(Word::Unknown),
            _ => {}
        }
        // Only the shell's own wrappers let a `cd` last.
        let earlier = self.dirs.clone();
        self.nested(|walker| walker.run(inner));
        self.may_also_be_in(&earlier);
    }

    /// Walks the line of `sh -c`, and tells whether that is all there is to it.
    fn shell(&mut self, mut args: &[Word]) -> bool {
        let mut has_line = false;
        while let Some(flag) = args.first().and_then(Word::known).filter(|word| word.starts_with(['-', '+'])) {
            let letters = flag
                .strip_prefix('-')
                .filter(|letters| !letters.is_empty() && letters.chars().all(|c| "celuxo".contains(c)));
            let is_plain = !flag.contains('o')
                || (flag.matches('o').count() == 1 && args.get(1).and_then(Word::known) == Some("pipefail"));
            match (flag, letters) {
                ("--login" | "--norc" | "--noprofile", _) => args = &args[1..],
                ("--version" | "-n", _) if args.len() <= 2 => return false,
                (_, Some(letters)) if is_plain => {
                    (has_line, args) =
                        (has_line || letters.contains('c'), &args[1 + usize::from(letters.contains('o'))..])
                }
                _ => {
                    self.opaque("the options of its shell are not known");
                    return false;
                }
            }
        }
        match args.first().and_then(Word::known) {
            Some(line) if has_line => self.apart(|walker| walker.line(line)),
            Some(script) if !script.starts_with("/dev/") && !script.starts_with("/proc/") => {}
            _ => self.opaque("it runs text that cannot be told"),
        }
        has_line
    }

    fn find(&mut self, words: Vec<Word>) {
        let runs = |word: &Word| matches!(word.known(), Some("-exec" | "-execdir" | "-ok" | "-okdir"));
        let (mut own, mut rest) = (vec![], &words[..]);
        while let Some(at) = rest.iter().position(runs) {
            let ends = |end: &usize| {
                rest[*end].known() == Some(";")
                    || (rest[*end].known() == Some("+") && rest[end - 1].known() == Some("{}"))
            };
            let end = (at + 1..rest.len()).find(ends).unwrap_or(rest.len());
            let (mut inner, elsewhere) =
                (rest[at + 1..end].to_vec(), rest[at].known().is_some_and(|flag| flag.ends_with("dir")));
            fill(&mut inner, "{}");
            self.apart(|walker| {
                if elsewhere {
                    walker.dirs = vec![None];
                }
                walker.nested(|walker| walker.run(inner));
            });
            own.extend_from_slice(&rest[..at]);
            rest = rest.get(end + 1..).unwrap_or_default();
        }
        own.extend_from_slice(rest);
        let is_own = own[0].known().and_then(system_name) == Some("find");
        let standing =
            if is_own && self.only_reads("find", &own[1..]) { Standing::ReadOnly } else { Standing::NeedsRule };
        self.ordinary(own, standing);
    }

    /// Tries each argument as the start of a command, for rules that forbid.
    fn guess(&mut self, args: &[Word]) {
        for (at, text) in args.iter().enumerate().take(MAX_GUESSES).filter_map(|(at, arg)| Some((at, arg.known()?))) {
            let lines = text
                .split([';', '&', '|', '\n', '(', ')', '`'])
                .map(|line| line.split_whitespace().map(|word| Word::Known(word.into())));
            for words in lines
                .take(MAX_GUESSES)
                .map(|line| line.chain(args[at + 1..].iter().take(MAX_GUESSES).cloned()).collect::<Vec<_>>())
            {
                self.push(Step::Run(Run { words, standing: Standing::Passing, touches: vec![], hosts: vec![] }));
            }
        }
    }

    fn change_directory(&mut self, words: &[Word]) {
        let home = self.ground.home.as_ref().and_then(|home| home.to_str()).filter(|_| !self.has_assigned);
        let target = match &words[1..] {
            [] => home.map_or(Word::Unknown, |home| Word::Known(home.into())),
            // Through a link, `..` means one thing to the shell and another to the system.
            [Word::Known(dir)]
                if !dir.starts_with(['-', '+']) && !dir.trim_start_matches(['.', '/']).contains("..") =>
            {
                Word::Known(dir.clone())
            }
            _ => Word::Unknown,
        };
        let touches = self.touches(&target, false);
        let through_link =
            |touch: &crate::steps::Touch| touch.real.as_ref() != Some(&touch.written.components().collect());
        let dirs: Vec<_> = touches
            .iter()
            .map(|touch| {
                touch.real.clone().filter(|_| {
                    !through_link(touch) || target.known().is_some_and(|dir| dir.contains("..") || dir.starts_with('/'))
                })
            })
            .collect();
        let is_own = words[0].known().is_some_and(|program| program == base_name(program));
        if is_own && !dirs.is_empty() {
            self.dirs = dirs;
        }
        self.push(Step::Run(Run {
            words: words.to_vec(),
            standing: if is_own { Standing::ReadOnly } else { Standing::NeedsRule },
            touches,
            hosts: vec![],
        }));
    }
}

fn standing_of(adds_nothing: bool) -> Standing {
    if adds_nothing { Standing::Passing } else { Standing::NeedsRule }
}

/// Makes unknown each word that has the mark which a program replaces.
fn fill(words: &mut [Word], mark: &str) {
    words
        .iter_mut()
        .filter(|word| word.known().is_some_and(|text| text.contains(mark)))
        .for_each(|word| *word = Word::Unknown);
}
