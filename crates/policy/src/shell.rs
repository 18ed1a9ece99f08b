//! From a shell line to all that it would run, read and write, by way of a real parser.

mod arguments;
mod effort;
mod programs;
mod read_only;
mod words;

use std::path::PathBuf;

use brush_parser::ast::{
    AndOr, AndOrList, AssignmentName, AssignmentValue, BinaryPredicate, Command, CommandPrefixOrSuffixItem as Item,
    CompoundCommand, CompoundList, ExtendedTestExpr, IoFileRedirectKind, IoFileRedirectTarget, IoRedirect, Pipeline,
    RedirectList, SimpleCommand,
};
use brush_parser::{ParserOptions, Token};
use effort::Effort;
pub use read_only::is_reader;
use segue_model::Action;

use crate::steps::{Step, Touch, Word};
use crate::{Ground, World};

/// An agent's title is cut off a little beyond this, so a longer line may not be all there.
const MAX_LINE_BYTES: usize = 32 << 10;
/// The parser recurses, and some of its backtracking doubles with each level.
const MAX_NESTING: usize = 8;
const MAX_STEPS: usize = 1000;
const MAX_DIRECTORIES: usize = 8;

/// These change how a program looks or how much it says, and not what runs.
const HARMLESS_VARIABLES: [&str; 22] = [
    "CARGO_TERM_COLOR",
    "CI",
    "CLICOLOR",
    "COLORTERM",
    "COLUMNS",
    "DEBUG",
    "FORCE_COLOR",
    "GIT_OPTIONAL_LOCKS",
    "GIT_TERMINAL_PROMPT",
    "LANG",
    "LANGUAGE",
    "LC_ALL",
    "LC_COLLATE",
    "LINES",
    "NODE_ENV",
    "NO_COLOR",
    "PYTHONDONTWRITEBYTECODE",
    "PYTHONUNBUFFERED",
    "RUST_BACKTRACE",
    "RUST_LOG",
    "TERM",
    "TZ",
];

struct Walker<'a> {
    ground: &'a Ground,
    world: &'a dyn World,
    /// Each directory that the shell may be in by now. `None` is one that cannot be told.
    dirs: Vec<Option<PathBuf>>,
    steps: Vec<Step>,
    depth: usize,
    effort: Effort,
    /// An earlier part of the line may have changed the files, so what is there now proves nothing.
    has_written: bool,
    /// The shell's own `HOME` may not be the user's any more.
    has_assigned: bool,
}

pub fn steps(line: &str, cwd: Option<PathBuf>, variables: &[String], ground: &Ground, world: &dyn World) -> Vec<Step> {
    let (steps, depth, effort, has_written, has_assigned) = Default::default();
    let mut walker = Walker { ground, world, dirs: vec![cwd], steps, depth, effort, has_written, has_assigned };
    variables.iter().for_each(|name| walker.assign(name));
    walker.line(line);
    walker.steps
}

/// The tree of a line, or why there is none.
fn parse(line: &str, effort: &mut Effort) -> Result<brush_parser::ast::Program, String> {
    if line.len() > MAX_LINE_BYTES {
        return Err(format!("it is over {} KiB", MAX_LINE_BYTES >> 10));
    }
    // Parsers and shells disagree on which of these part words.
    if line.contains(|c: char| (c.is_control() && !"\n\t".contains(c)) || (c.is_whitespace() && !c.is_ascii())) {
        return Err("it has a control character or an unusual space".into());
    }
    let too_deep = || format!("it is nested over {MAX_NESTING} deep");
    let step = |c| i32::from("({[".contains(c)) - i32::from(")}]".contains(c));
    // Quoted brackets could hide the depth, so substitutions are counted too.
    let could_nest = |rest: &&str| {
        rest.starts_with(['(', '[', '{'])
            && !rest[1..].trim_start_matches(|c: char| c.is_alphanumeric() || "_. ".contains(c)).starts_with(['}', ')'])
    };
    if deepest(line.chars().map(step)) > MAX_NESTING
        || line.split('$').skip(1).filter(could_nest).count() > 4 * MAX_NESTING
    {
        return Err(too_deep());
    }
    let options = ParserOptions::default();
    let parsed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        let tokens = brush_parser::uncached_tokenize_str(line, &options.tokenizer_options())
            .map_err(|error| error.to_string())?;
        let opens = |token: &&Token| {
            ["(", "{", "if", "case", "for", "while", "until", "coproc", "function", "[[", "!"].contains(&token.to_str())
        };
        if tokens.len() > 4 * MAX_STEPS {
            return Err(format!("it has over {} words and operators", 4 * MAX_STEPS));
        }
        if tokens.iter().filter(opens).count() > 2 * MAX_NESTING {
            return Err(format!("it has over {} groups, loops and conditions", 2 * MAX_NESTING));
        }
        effort.spend(effort::of_tokens(&Vec::from_iter(tokens.iter().map(Token::to_str))))?;
        brush_parser::parse_tokens(&tokens, &options).map_err(|error| error.to_string())
    }));
    parsed.unwrap_or_else(|_| Err("the parser failed".into()))
}

fn deepest(steps: impl Iterator<Item = i32>) -> usize {
    let depths = steps.scan(0, |depth: &mut i32, step| {
        *depth = (*depth + step).max(0);
        Some(*depth)
    });
    depths.max().unwrap_or_default() as usize
}

impl Walker<'_> {
    fn push(&mut self, step: Step) {
        match self.steps.len() {
            ..MAX_STEPS => self.steps.push(step),
            MAX_STEPS => self.steps.push(Step::Opaque(format!("it has over {MAX_STEPS} parts"))),
            _ => {}
        }
    }

    fn opaque(&mut self, why: impl Into<String>) {
        self.push(Step::Opaque(why.into()));
    }

    /// Runs `inner` one level down, unless that is too deep.
    fn nested(&mut self, inner: impl FnOnce(&mut Self)) {
        if self.depth >= MAX_NESTING || self.steps.len() > MAX_STEPS {
            return self.opaque(format!("it is nested over {MAX_NESTING} deep"));
        }
        self.depth += 1;
        inner(self);
        self.depth -= 1;
    }

    fn line(&mut self, line: &str) {
        self.nested(|walker| match parse(line, &mut walker.effort) {
            Ok(program) => program.complete_commands.iter().for_each(|list| walker.list(list)),
            Err(why) => walker.opaque(why),
        });
    }

    /// Runs `inner` in a shell of its own, whose directory does not last.
    fn apart(&mut self, inner: impl FnOnce(&mut Self)) {
        let dirs = self.dirs.clone();
        inner(self);
        self.dirs = dirs;
    }

    fn may_also_be_in(&mut self, dirs: &[Option<PathBuf>]) {
        for dir in dirs {
            self.dirs.extend((!self.dirs.contains(dir)).then(|| dir.clone()));
        }
        if self.dirs.len() > MAX_DIRECTORIES {
            self.dirs = vec![None];
        }
    }

    fn list(&mut self, list: &CompoundList) {
        list.0.iter().for_each(|item| self.chain(&item.0));
    }

    /// Only after `&&` is a `cd` known to have worked.
    fn chain(&mut self, chain: &AndOrList) {
        let mut earlier = self.dirs.clone();
        self.pipeline(&chain.first);
        for link in &chain.additional {
            let (AndOr::And(next) | AndOr::Or(next)) = link;
            earlier.extend(self.dirs.clone());
            if matches!(link, AndOr::Or(_)) {
                self.may_also_be_in(&earlier);
            }
            self.pipeline(next);
            if matches!(link, AndOr::Or(_)) {
                self.may_also_be_in(&earlier);
            }
        }
        self.may_also_be_in(&earlier);
    }

    fn pipeline(&mut self, pipeline: &Pipeline) {
        let earlier = self.dirs.clone();
        for command in &pipeline.seq {
            self.command(command);
            if pipeline.bang || pipeline.seq.len() > 1 {
                self.may_also_be_in(&earlier);
            }
        }
    }

    fn command(&mut self, command: &Command) {
        match command {
            Command::Simple(simple) => self.simple(simple),
            Command::Compound(compound, redirects) => {
                self.redirects(redirects);
                self.compound(compound);
            }
            Command::ExtendedTest(test, redirects) => {
                self.redirects(redirects);
                self.test(&test.expr);
            }
            Command::Function(function) => {
                self.opaque("it defines a function");
                self.compound(&function.body.0);
            }
        }
    }

    fn compound(&mut self, compound: &CompoundCommand) {
        match compound {
            CompoundCommand::BraceGroup(group) => self.list(&group.list),
            CompoundCommand::Subshell(subshell) => self.apart(|walker| walker.list(&subshell.list)),
            CompoundCommand::IfClause(clause) => {
                let others =
                    clause.elses.iter().flatten().flat_map(|other| other.condition.iter().chain([&other.body]));
                [&clause.condition, &clause.then].into_iter().chain(others).for_each(|list| self.list(list));
            }
            CompoundCommand::CaseClause(clause) => {
                self.expand(&clause.value.value);
                for case in &clause.cases {
                    case.patterns.iter().for_each(|pattern| drop(self.expand(&pattern.value)));
                    case.cmd.iter().for_each(|list| self.list(list));
                }
            }
            CompoundCommand::ForClause(clause) => {
                self.assign(&clause.variable_name);
                clause.values.iter().flatten().for_each(|value| drop(self.expand(&value.value)));
                self.repeated(&[&clause.body.list]);
            }
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.repeated(&[&clause.0, &clause.1.list])
            }
            CompoundCommand::Arithmetic(sum) => self.arithmetic(&sum.expr.value),
            CompoundCommand::ArithmeticForClause(clause) => {
                self.opaque("it has arithmetic, which can run commands");
                self.list(&clause.body.list);
            }
            CompoundCommand::Coprocess(coprocess) => {
                self.opaque("it starts a coprocess");
                self.command(&coprocess.body);
            }
        }
    }

    /// A second round may begin somewhere else, and with other files.
    fn repeated(&mut self, lists: &[&CompoundList]) {
        let before = (self.dirs.clone(), self.has_written, self.has_assigned);
        lists.iter().for_each(|list| self.list(list));
        if before != (self.dirs.clone(), self.has_written, self.has_assigned) {
            if before.0 != self.dirs {
                self.dirs = vec![None];
            }
            self.nested(|walker| lists.iter().for_each(|list| walker.list(list)));
        }
    }

    fn arithmetic(&mut self, sum: &str) {
        if !sum.chars().all(|c| c.is_ascii_digit() || " +-*/%()<>=!".contains(c)) {
            self.opaque("it has arithmetic, which can run commands");
        }
    }

    fn test(&mut self, test: &ExtendedTestExpr) {
        use BinaryPredicate::{
            StringDoesNotExactlyMatchPattern, StringExactlyMatchesPattern, StringExactlyMatchesString,
            StringMatchesRegex,
        };
        match test {
            ExtendedTestExpr::And(left, right) | ExtendedTestExpr::Or(left, right) => {
                [left, right].into_iter().for_each(|side| self.test(side))
            }
            ExtendedTestExpr::Not(inner) | ExtendedTestExpr::Parenthesized(inner) => self.test(inner),
            ExtendedTestExpr::UnaryTest(predicate, word) => {
                let words =
                    [vec![Word::Known("test".into()), Word::Known(predicate.to_string())], self.expand(&word.value)];
                self.run(words.concat());
            }
            ExtendedTestExpr::BinaryTest(predicate, left, right) => {
                for side in [left, right] {
                    self.expand(&side.value);
                    if !matches!(
                        predicate,
                        StringExactlyMatchesPattern
                            | StringDoesNotExactlyMatchPattern
                            | StringExactlyMatchesString
                            | StringMatchesRegex
                    ) {
                        self.arithmetic(&side.value);
                    }
                }
            }
        }
    }

    fn simple(&mut self, simple: &SimpleCommand) {
        let mut words = vec![];
        simple.prefix.iter().flat_map(|prefix| &prefix.0).for_each(|item| self.item(item, &mut words));
        words.extend(simple.word_or_name.iter().flat_map(|name| self.expand(&name.value)));
        simple.suffix.iter().flat_map(|suffix| &suffix.0).for_each(|item| self.item(item, &mut words));
        self.run(words);
    }

    fn item(&mut self, item: &Item, words: &mut Vec<Word>) {
        match item {
            Item::IoRedirect(redirect) => self.redirect(redirect),
            Item::AssignmentWord(assignment, _) if words.is_empty() => match (&assignment.name, &assignment.value) {
                (AssignmentName::VariableName(name), AssignmentValue::Scalar(value))
                    if matches!(&**name, "PAGER" | "GIT_PAGER") && value.value == "cat" => {}
                (AssignmentName::VariableName(name), AssignmentValue::Scalar(value)) => {
                    self.expand(&value.value);
                    self.assign(name);
                }
                _ => self.opaque("it has an array, whose index can run commands"),
            },
            Item::Word(word) | Item::AssignmentWord(_, word) => words.extend(self.expand(&word.value)),
            Item::ProcessSubstitution(_, subshell) => {
                self.apart(|walker| walker.list(&subshell.list));
                words.push(Word::Known("/dev/stdin".into()));
            }
        }
    }

    /// Names in lowercase are a script's own, but for a few that shells and programs read.
    fn assign(&mut self, name: &str) {
        let own = !name.contains(|c: char| c.is_uppercase() || c == '_') && !name.ends_with("path");
        if !own && !HARMLESS_VARIABLES.contains(&name) {
            self.has_assigned = true;
            self.push(Step::Unusual(Action::Run, format!("set {name}")));
        }
    }

    fn redirects(&mut self, redirects: &Option<RedirectList>) {
        redirects.iter().flat_map(|list| &list.0).for_each(|redirect| self.redirect(redirect));
    }

    fn redirect(&mut self, redirect: &IoRedirect) {
        let (word, write) = match redirect {
            IoRedirect::HereDocument(_, here) => {
                return if here.requires_expansion {
                    self.expand_document(&here.doc.value)
                };
            }
            IoRedirect::HereString(_, word) => {
                let words = self.expand(&word.value);
                return self.run([vec![Word::Known("echo".into())], words].concat());
            }
            IoRedirect::OutputAndError(word, _) => (word, true),
            IoRedirect::File(_, kind, target) => match target {
                IoFileRedirectTarget::Fd(_) => return,
                IoFileRedirectTarget::Duplicate(word) if word.value.chars().all(|c| c.is_ascii_digit() || c == '-') => {
                    return;
                }
                IoFileRedirectTarget::ProcessSubstitution(_, subshell) => {
                    return self.apart(|walker| walker.list(&subshell.list));
                }
                IoFileRedirectTarget::Filename(word) | IoFileRedirectTarget::Duplicate(word) => {
                    if matches!(kind, IoFileRedirectKind::ReadAndWrite) {
                        self.open(&word.value, false);
                    }
                    (word, !matches!(kind, IoFileRedirectKind::Read))
                }
            },
        };
        self.open(&word.value, write);
    }

    fn open(&mut self, word: &str, write: bool) {
        let touches: Vec<_> = self.expand(word).iter().flat_map(|path| self.touches(path, write)).collect();
        self.has_written |= write && !touches.is_empty();
        touches.into_iter().for_each(|touch| self.push(Step::Touch(touch)));
    }

    /// The file that a word names, from each directory that the shell may be in.
    fn touches(&self, word: &Word, write: bool) -> Vec<Touch> {
        match word.known() {
            Some("/dev/null" | "/dev/stdin" | "/dev/stdout" | "/dev/stderr" | "/dev/fd/1" | "/dev/fd/2") => vec![],
            Some(path) if path.starts_with('/') => vec![Touch::new(write, None, path, self.world)],
            // The shell has done its expanding, so a leading `~` or `$` is only itself.
            Some(path) => self
                .dirs
                .iter()
                .map(|dir| Touch::new(write, dir.as_deref(), &format!("./{path}"), self.world))
                .collect(),
            None => vec![Touch::unknown(write)],
        }
    }
}
