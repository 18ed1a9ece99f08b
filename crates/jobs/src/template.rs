//! Jinja templates and expressions. A value that is put in is text, and is never read as a template itself.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use minijinja::value::{Serde, ValueKind};
use minijinja::{Environment, Error, UndefinedBehavior, Value};

/// Ends a template that loops for too long.
const FUEL: u64 = 1_000_000;

static ENGINE: LazyLock<Environment> = LazyLock::new(|| {
    let mut engine = Environment::new();
    engine.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    engine.set_fuel(Some(FUEL));
    engine.set_debug(true);
    engine.set_formatter(|out, state, value| match value.kind() {
        ValueKind::None => Ok(()),
        ValueKind::Map | ValueKind::Seq | ValueKind::Bool => Ok(write!(out, "{}", serde_json::json!(value))?),
        _ => minijinja::escape_formatter(out, state, value),
    });
    engine
});

/// What is wrong, and on which of the text's lines, from 0.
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
        let why = error.detail().map_or(error.kind().to_string(), |detail| format!("{} ({detail})", error.kind()));
        Fault { line: error.line().unwrap_or(1).saturating_sub(1), why: why + &place.unwrap_or_default() }
    }
}

pub fn value(json: &serde_json::Value) -> Value {
    Serde(json).into()
}

/// What it refers to, as dotted paths.
pub fn names(source: &str, is_expression: bool) -> Result<BTreeSet<String>, Fault> {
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
    ENGINE.render_str(source, context).map_err(explain(source))
}

pub fn evaluate(source: &str, context: Value) -> Result<Value, Fault> {
    ENGINE.compile_expression(source).and_then(|expression| expression.eval(context)).map_err(explain(source))
}
