//! Jinja templates and expressions. A value that is put in is text, and is never read as a template itself.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use minijinja::machinery::{Token, tokenize};
use minijinja::value::{Serde, ValueKind};
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value};
use segue_model::MAX_PROMPT_BYTES;

/// Ends a template that loops for too long. Each 64 bytes that it makes or prints count as a step too.
const MAX_STEPS: u64 = 1_000_000;
/// The engine recurses on each operator of a chain, and on each level of a value that operators have built.
const MAX_OPERATORS: usize = 500;
const MAX_VALUE_PARTS: usize = 1_000_000;
const MAX_VALUE_DEPTH: usize = 128;

static ENGINE: LazyLock<Environment> = LazyLock::new(|| {
    let mut engine = Environment::new();
    engine.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    engine.set_fuel(Some(MAX_STEPS));
    engine.set_debug(true);
    // With it, a loop can nest a value without end, or put it inside itself.
    engine.remove_global("namespace");
    engine.set_formatter(|out, state, value| match value.kind() {
        ValueKind::None => Ok(()),
        ValueKind::Map | ValueKind::Seq | ValueKind::Bool => {
            check_size(value)?;
            Ok(write!(out, "{}", serde_json::to_value(value).map_err(invalid)?)?)
        }
        _ => minijinja::escape_formatter(out, state, value),
    });
    engine
});

/// What is wrong, and on which of the text's lines, from 0.
#[derive(Debug, PartialEq)]
pub struct Fault {
    pub line: usize,
    pub why: String,
}

fn explain(source: &str) -> impl Fn(Error) -> Fault {
    move |error| {
        let place = error
            .range()
            .and_then(|range| source.get(range))
            .map(|part| format!(" at `{}`", segue_model::head(part, 60)));
        let why = match (error.kind(), error.detail()) {
            (ErrorKind::OutOfFuel, _) => format!("it is over the limit of {MAX_STEPS} steps"),
            (kind, Some(detail)) => format!("{kind} ({detail})"),
            (kind, None) => kind.to_string(),
        };
        Fault { line: error.line().unwrap_or(1).saturating_sub(1), why: why + &place.unwrap_or_default() }
    }
}

fn invalid(why: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, why.to_string())
}

/// Refuses what could overflow the stack, which would end the daemon, and again each one that takes the job over.
fn check_depth(source: &str, is_expression: bool) -> Result<(), Fault> {
    let (mut operators, mut is_loop) = (0, false);
    for (token, span) in tokenize(source, is_expression, ENGINE.syntax().clone()).map_while(Result::ok) {
        let fault = |why| Err(Fault { line: usize::from(span.start_line).saturating_sub(1), why });
        match token {
            Token::Ident("for") => is_loop = true,
            Token::Ident("recursive") if is_loop => return fault("a loop cannot be recursive".into()),
            Token::Ident("and" | "elif" | "if" | "in" | "is" | "not" | "or") => operators += 1,
            Token::BlockEnd | Token::VariableEnd => is_loop = false,
            Token::TemplateData(_) | Token::BlockStart | Token::VariableStart | Token::Ident(_) => {}
            Token::Str(_) | Token::String(_) | Token::Int(_) | Token::Int128(_) | Token::Float(_) => {}
            Token::Comma | Token::Colon | Token::BracketClose | Token::ParenClose | Token::BraceClose => {}
            _ => operators += 1,
        }
        if operators > MAX_OPERATORS {
            return fault(format!("it is over the limit of {MAX_OPERATORS} operators"));
        }
    }
    Ok(())
}

/// A list may repeat or share its parts, so one that took a few steps to make can be vast once it is written out.
fn check_size(value: &Value) -> Result<(), Error> {
    fn fits(value: &Value, depth: usize, parts: &mut usize, bytes: &mut usize) -> bool {
        *parts += 1;
        *bytes += value.as_str().map_or(0, str::len);
        let is_map = value.kind() == ValueKind::Map;
        let mut inner = value.as_object().and_then(|object| object.try_iter()).into_iter().flatten();
        let mut fits_inside = |part: &Value, parts: &mut usize| fits(part, depth + 1, parts, bytes);
        depth <= MAX_VALUE_DEPTH
            && *parts <= MAX_VALUE_PARTS
            && inner.all(|part| {
                fits_inside(&part, parts) && (!is_map || fits_inside(&value.get_item(&part).unwrap_or_default(), parts))
            })
            && *bytes <= MAX_PROMPT_BYTES
    }
    fits(value, 0, &mut 0, &mut 0).then_some(()).ok_or_else(|| {
        let mebibytes = MAX_PROMPT_BYTES >> 20;
        invalid(format!(
            "a value is over the limit of {MAX_VALUE_PARTS} parts, {MAX_VALUE_DEPTH} levels or {mebibytes} MiB"
        ))
    })
}

pub fn value(json: &serde_json::Value) -> Value {
    Serde(json).into()
}

/// What it refers to, as dotted paths.
pub fn names(source: &str, is_expression: bool) -> Result<BTreeSet<String>, Fault> {
    check_depth(source, is_expression)?;
    let names = match is_expression {
        true => ENGINE.compile_expression(source).map(|expression| expression.undeclared_variables(true)),
        false => ENGINE.template_from_str(source).map(|template| template.undeclared_variables(true)),
    };
    Ok(names.map_err(explain(source))?.into_iter().collect())
}

/// Whether the language itself has this name, as it has `range`.
pub fn is_global(name: &str) -> bool {
    ENGINE.globals().any(|(global, _)| global == name)
}

/// A command prints text, so the usual ways of printing no count as false.
pub fn holds(value: &Value) -> bool {
    value.as_str().map_or(value.is_true(), |text| !["", "false", "no", "0"].contains(&&*text.trim().to_lowercase()))
}

pub fn render(source: &str, context: Value) -> Result<String, Fault> {
    check_depth(source, false)?;
    ENGINE.render_str(source, context).map_err(explain(source))
}

pub fn evaluate(source: &str, context: Value) -> Result<Value, Fault> {
    check_depth(source, true)?;
    let value = ENGINE.compile_expression(source).and_then(|expression| expression.eval(context));
    value.and_then(|value| check_size(&value).map(|()| value)).map_err(explain(source))
}

#[cfg(test)]
mod tests;
