//! A rule's patterns. One that allows is read strictly, and one that forbids is read broadly.

use std::path::{Path, PathBuf};

use segue_model::{Action, Effect, Rule};

use crate::steps::{Touch, Word};
use crate::{Ground, Reach, World};

const SYSTEM_DIRS: [&str; 4] = ["/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin"];
/// Their first word says what they do, whatever comes after it.
const WITH_SUBCOMMANDS: [&str; 8] = ["git", "cargo", "go", "npm", "docker", "kubectl", "gh", "terraform"];
const GLOB_SIGNS: [char; 6] = ['*', '?', '[', '{', '\\', '!'];
/// Each group multiplies the time that a match takes.
const MAX_BRACES: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    No,
    /// It depends on something that cannot be told.
    Maybe,
    Yes,
}

impl From<bool> for Match {
    fn from(matches: bool) -> Self {
        if matches { Self::Yes } else { Self::No }
    }
}

/// Tells what is wrong with a rule.
pub fn check(rule: &Rule) -> Result<(), String> {
    let kinds = [
        ("command", &rule.command, &[Action::Run][..]),
        ("path", &rule.path, &[Action::Read, Action::Write]),
        ("tool", &rule.tool, &[Action::Tool]),
        ("host", &rule.host, &[Action::Fetch]),
    ];
    let mut given = kinds.into_iter().filter(|(_, patterns, _)| !patterns.is_empty());
    let first = given.next();
    if let Some(((one, ..), (other, ..))) = first.zip(given.next()) {
        return Err(format!("a rule has `{one}` or `{other}`, not both"));
    }
    let actions = first.map_or(
        &[Action::Read, Action::Write, Action::Run, Action::Fetch, Action::Tool, Action::Remember][..],
        |(.., actions)| actions,
    );
    if let Some(action) = rule.action.iter().find(|action| !actions.contains(action)) {
        return Err(format!(
            "the action `{action}` does not go with {}",
            first.map_or("a rule".into(), |(key, ..)| format!("`{key}`"))
        ));
    }
    let allows = rule.effect == Effect::Allow || rule.allow_after.is_some();
    let mistakes = [
        (rule.allow_after.is_some() && rule.effect != Effect::Ask, "`allow_after` goes only with effect = \"ask\""),
        (rule.exact && rule.command.is_empty(), "`exact` goes only with `command`"),
        (allows && rule.actions().is_empty(), "a rule that allows must say what; for everything, use --allow all"),
        (
            allows && !rule.path.is_empty() && rule.action.is_empty(),
            "a rule that allows a path needs action = \"read\" or \"write\"",
        ),
        (rule.project.as_ref().is_some_and(|dir| dir.is_relative()), "`project` is an absolute path"),
        (
            rule.host.iter().any(|host| host.contains(['/', ':', ' '])),
            "`host` is a name such as example.com, with no scheme or port",
        ),
        (
            rule.tool.iter().any(|tool| !tool.contains(['/', '*', '_', '-'])),
            "`tool` is SERVER/TOOL, or SERVER/* for all of one",
        ),
    ];
    if let Some((_, mistake)) = mistakes.into_iter().find(|(made, _)| *made) {
        return Err(mistake.into());
    }
    for command in &rule.command {
        let words = shlex::split(command)
            .filter(|words| !words.is_empty())
            .ok_or_else(|| format!("`{command}` is not a command"))?;
        let is_operator = |word: &str| ["&&", "||", "|", ";", ">", ">>", "<", "&"].contains(&word);
        if !rule.exact
            && (words.iter().any(|word| is_operator(word) || word.ends_with(';')) || words[0].contains(['=', '(']))
        {
            return Err(format!(
                "`{command}` must be one program with its arguments; each command of a line is judged by itself"
            ));
        }
    }
    for path in &rule.path {
        fast_glob::validate(path).map_err(|error| format!("`{path}` is not a glob: {error}"))?;
        if path.starts_with('!') || path.matches('{').count() > MAX_BRACES {
            return Err(format!("`{path}` starts with ! or has over {MAX_BRACES} groups in braces"));
        }
    }
    Ok(())
}

/// Whether `text` fits a pattern in which `*` is any run of characters.
pub fn wild(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    between
        .and_then(|text| middle.split('*').try_fold(text, |text, part| Some(&text[text.find(part)? + part.len()..])))
        .is_some()
}

/// The name of a program that is the system's own, as opposed to one that a project could have brought.
pub fn system_name(program: &str) -> Option<&str> {
    program.rsplit_once('/').map_or(Some(program), |(dir, name)| SYSTEM_DIRS.contains(&dir).then_some(name))
}

pub fn base_name(program: &str) -> String {
    program.rsplit('/').next().unwrap_or_default().to_lowercase()
}

pub struct CommandPattern {
    program: String,
    args: Vec<String>,
    exact: bool,
}

impl CommandPattern {
    pub fn new(written: &str, rule: &Rule) -> Self {
        let mut args = shlex::split(written).unwrap_or_default();
        let program = if args.is_empty() { String::new() } else { args.remove(0) };
        args.pop_if(|last| last == "*" && !rule.exact);
        Self {
            program: if rule.effect == Effect::Allow { program } else { base_name(&program) },
            args,
            exact: rule.exact,
        }
    }

    /// The lowercase name of the only program that it can match, if there is just one.
    pub fn key(&self) -> Option<String> {
        (self.exact || !self.program.contains('*')).then(|| base_name(&self.program))
    }

    fn fits(&self, pattern: &str, word: &str) -> bool {
        if self.exact { pattern == word } else { wild(pattern, word) }
    }

    /// The command begins with the pattern's words.
    pub fn begins(&self, program: &str, args: &[Word]) -> bool {
        let named = self.fits(&self.program, program)
            || system_name(program).is_some_and(|name| self.fits(&self.program, name));
        let same = |(pattern, word): (&String, &Word)| word.known().is_some_and(|word| self.fits(pattern, word));
        named
            && args.len() >= self.args.len()
            && (!self.exact || args.len() == self.args.len())
            && self.args.iter().zip(args).all(same)
    }

    /// The command has the pattern's flags anywhere, and its other words in order, with other flags between them.
    pub fn occurs_in(&self, name: &str, args: &[Word]) -> Match {
        if !self.fits(&self.program, name) {
            return Match::No;
        }
        let known: Vec<_> = args.iter().filter_map(Word::known).collect();
        let unsure = if known.len() < args.len() { Match::Maybe } else { Match::No };
        if self.exact {
            return Match::from(self.args == known).max(unsure);
        }
        let is_flag = |word: &str| word.len() > 1 && word.starts_with(['-', '+']);
        let letters = |word: &'_ str| {
            word.strip_prefix('-').filter(|rest| rest.chars().all(char::is_alphanumeric)).unwrap_or_default().to_owned()
        };
        let has_flag = |flag: &String| {
            let spelled =
                known.iter().any(|word| wild(flag, word) || word.split_once('=').is_some_and(|(name, _)| name == flag));
            let wanted = letters(flag);
            spelled
                || (!wanted.is_empty()
                    && wanted.chars().all(|letter| known.iter().any(|word| letters(word).contains(letter))))
        };
        let (flags, operands): (Vec<_>, Vec<_>) = self.args.iter().partition(|word| is_flag(word));
        let subcommand =
            args.first().and_then(Word::known).filter(|word| !is_flag(word) && WITH_SUBCOMMANDS.contains(&name));
        if subcommand.zip(operands.first()).is_some_and(|(word, operand)| !wild(operand, word)) {
            return Match::No;
        }
        let mut rest = known.iter().enumerate();
        let places: Option<Vec<_>> =
            operands.iter().map(|operand| Some(rest.find(|(_, word)| wild(operand, word))?.0)).collect();
        let Some(places) = places.filter(|_| flags.into_iter().all(has_flag)) else { return unsure };
        // In `make docs deploy` the word is there, but may well mean something else.
        let before = &known[..places.first().copied().unwrap_or_default()];
        let leads = (0..before.len()).all(|at| is_flag(before[at]) || (at > 0 && is_flag(before[at - 1])));
        if leads { Match::Yes } else { Match::Maybe }
    }
}

/// Like a line of `.gitignore`: a name matches at any depth, and a directory covers all below it.
pub struct PathPattern {
    /// The part before any wildcard, as it really lies. A bare name has none.
    base: Option<String>,
    rest: String,
    /// What a path must have in it, which is quicker to look for.
    clue: String,
    /// It was written with `/**`.
    means_all_below: bool,
}

/// A path in the forms that patterns look at.
pub struct Spellings {
    real: Option<String>,
    inside: Option<String>,
    /// In lowercase, as it leads and as it was written: all of it, and what is below the root.
    loose: Vec<(String, String)>,
    reach: Reach,
}

impl Spellings {
    pub fn is_unknown(&self) -> bool {
        self.real.is_none()
    }

    pub fn of(touch: &Touch, roots: &[PathBuf]) -> Self {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let written: PathBuf = touch.written.components().collect();
        let other = Some(&written).filter(|written| {
            touch.real.as_ref().is_some_and(|real| real != *written) && !written.iter().any(|part| part == "..")
        });
        Self {
            real: touch.real.as_deref().map(text),
            inside: touch.real.as_ref().and_then(|real| Some(text(crate::within(roots, real)?.1))),
            loose: touch
                .real
                .iter()
                .chain(other)
                .map(|path| {
                    [&**path, crate::within(roots, path).map_or(&**path, |(_, rest)| rest)]
                        .map(|path| text(path).to_lowercase())
                        .into()
                })
                .collect(),
            reach: touch.reach,
        }
    }
}

impl PathPattern {
    pub fn new(written: &str, rule: &Rule, ground: &Ground, world: &dyn World) -> Self {
        let (is_name, means_all_below) = (!written.trim_end_matches('/').contains('/'), written.ends_with("**"));
        let written = written.trim_end_matches("/**").trim_end_matches('/');
        let anywhere =
            written.strip_prefix("**/").or(Some(written).filter(|name| is_name && !["", ".", "~"].contains(name)));
        let anchored = || {
            let (top, path) = match written.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')) {
                Some(rest) => (ground.home.clone().unwrap_or("/~".into()), rest.trim_start_matches('/')),
                None if written.is_empty() => ("/".into(), ""),
                None => (ground.roots.first().cloned().unwrap_or_default(), written),
            };
            let literal =
                path.find(GLOB_SIGNS).map_or(path.len(), |at| path[..at].rfind('/').map_or(0, |slash| slash + 1));
            let named = top.join(&path[..literal]);
            // A link in the project, which an agent could make, must not widen what a rule allows.
            let follows =
                rule.effect != Effect::Allow || crate::within(&ground.roots, &named).is_none() || path.contains("..");
            let base = follows
                .then(|| world.resolve("/".as_ref(), &named))
                .flatten()
                .unwrap_or_else(|| named.components().collect());
            (Some(base.to_string_lossy().trim_end_matches('/').to_owned()), path[literal..].to_owned())
        };
        let (mut base, mut rest) = anywhere.map_or_else(anchored, |name| (None, format!("**/{name}")));
        if rule.effect != Effect::Allow {
            (base, rest) = (base.map(|base| base.to_lowercase()), rest.to_lowercase());
        }
        let plain =
            rest.split(['*', '?', '/']).max_by_key(|part| part.len()).filter(|_| !rest.contains(['[', '{', '\\']));
        Self { clue: plain.unwrap_or_default().to_owned(), base, rest, means_all_below }
    }

    fn covers(&self, path: &str) -> bool {
        let below = self
            .base
            .as_ref()
            .map_or(Some(path), |base| path.strip_prefix(base).filter(|rest| rest.is_empty() || rest.starts_with('/')));
        let Some(below) = below.filter(|below| below.contains(&self.clue)).map(|below| below.trim_start_matches('/'))
        else {
            return false;
        };
        let mut ends = below.match_indices('/').map(|(at, _)| at).chain([below.len()]);
        self.rest.is_empty() || ends.any(|end| fast_glob::glob_match(&self.rest, &below[..end]))
    }

    /// A bare name allows only inside the roots.
    pub fn allows(&self, path: &Spellings) -> bool {
        (if self.base.is_some() { &path.real } else { &path.inside }).as_ref().is_some_and(|path| self.covers(path))
    }

    /// Whether it is about this very file, rather than a directory that happens to hold it.
    pub fn means(&self, path: &Spellings) -> bool {
        let whole = if self.base.is_some() { &path.real } else { &path.inside };
        self.means_all_below
            || whole.as_ref().is_some_and(|path| !self.covers(path.rsplit_once('/').unwrap_or_default().0))
    }

    /// `below` has the lowercase paths under it, if they can be told.
    pub fn forbids<'a>(&self, path: &Spellings, below: impl FnOnce() -> Option<&'a [String]>) -> Match {
        // Above the root, a directory's name is no part of the project.
        let named = |(whole, below): &(String, String)| self.covers(if self.base.is_some() { whole } else { below });
        let holds_it = |(loose, _): &(String, String)| {
            let below = self.base.as_ref().and_then(|base| base.strip_prefix(loose.trim_end_matches('/')));
            below.is_some_and(|rest| rest.starts_with('/') || (rest.is_empty() && path.inside.as_deref() != Some("")))
        };
        let has_one = |top: &str| {
            let is_one =
                |found: &String| self.covers(found.strip_prefix(top).filter(|_| self.base.is_none()).unwrap_or(found));
            let could_be_below = self.base.as_ref().is_none_or(|base| !self.rest.is_empty() && top.starts_with(base));
            could_be_below && below().is_none_or(|paths| paths.iter().any(is_one))
        };
        match &path.loose[..] {
            spellings if spellings.iter().any(named) => Match::Yes,
            [] => Match::Maybe,
            [(top, _), ..] if path.reach != Reach::Nothing && (path.loose.iter().any(holds_it) || has_one(top)) => {
                Match::Maybe
            }
            _ => Match::No,
        }
    }
}

/// Some agents join a server and its tool with `_` or `-`. To forbid all of a server, its name is enough.
pub fn names_tool(pattern: &str, tool: &str, effect: Effect) -> bool {
    match pattern.contains('/') {
        _ if wild(pattern, tool) => true,
        true => !tool.contains('/') && ["_", "-"].iter().any(|joint| wild(&pattern.replacen('/', joint, 1), tool)),
        false => effect != Effect::Allow && names_tool(&format!("{pattern}/*"), tool, effect),
    }
}

/// A rule that forbids a host also forbids those below it.
pub fn names_host(pattern: &str, host: &str, effect: Effect) -> bool {
    wild(pattern, host) || (effect != Effect::Allow && host.strip_suffix(pattern).is_some_and(|sub| sub.ends_with('.')))
}
