//! From typed lines to the answer to an ask.

use segue_model::{Answer, Ask, Scope, form};
use serde_json::{Map, Value};

use crate::view;

#[derive(Default)]
pub enum Dialogue {
    #[default]
    Choosing,
    /// The user has said "always", and is to say for whom.
    Scoping,
    /// The fields so far of a form, the ones that were left empty too.
    Filling(Map<String, Value>),
}

impl Dialogue {
    pub fn question(ask: &Ask) -> String {
        let always = if ask.always.is_empty() { "" } else { "a for always, " };
        format!(
            "Choose a number, {always}{}: ",
            if ask.is_question() || ask.yes().is_none() { "or n" } else { "y or n" }
        )
    }

    pub fn has_begun(&self) -> bool {
        !matches!(self, Self::Choosing)
    }

    /// Whether a line is meant for the ask, where it could also be a prompt.
    pub fn takes(&self, ask: &Ask, line: &str) -> bool {
        self.has_begun() || choice(ask, line).is_some()
    }

    /// Takes one line towards an answer. Until there is one, returns what to ask next.
    pub fn step(&mut self, ask: &Ask, line: &str) -> Result<Answer, String> {
        let (no_form, mut complaint) = (Value::Null, String::new());
        let next = |filled: &Map<String, Value>| form::fields(ask.form.as_ref().unwrap_or(&no_form)).nth(filled.len());
        match self {
            Self::Choosing => match choice(ask, line).ok_or_else(|| Self::question(ask))? {
                Answer::Option(id) if ask.form.is_some() && ask.yes().is_some_and(|yes| yes.option_id == id) => {
                    *self = Self::Filling(Map::new())
                }
                Answer::Always(_) => {
                    *self = Self::Scoping;
                    return Err(format!(
                        "Save {} for this thread (t), this project (p) or every project (u)? ",
                        view::always(ask)
                    ));
                }
                answer => return Ok(answer),
            },
            Self::Scoping => {
                *self = Self::Choosing;
                return match line.trim().to_lowercase().as_str() {
                    "t" | "thread" => Ok(Answer::Always(Scope::Thread)),
                    "p" | "project" => Ok(Answer::Always(Scope::Project)),
                    "u" | "user" => Ok(Answer::Always(Scope::User)),
                    _ => Err(Self::question(ask)),
                };
            }
            Self::Filling(filled) => match next(filled).map(|field| (field.name, field.read(Some(&line.into())))) {
                Some((_, Err(error))) => complaint = format!("{error}\n"),
                Some((name, Ok(_))) => drop(filled.insert(name.into(), line.into())),
                None => {}
            },
        }
        let Self::Filling(filled) = self else { return Err(Self::question(ask)) };
        next(filled).map_or_else(
            || Ok(Answer::Form(filled.clone())),
            |field| Err(format!("{complaint}{} {}: ", field.name, field.describe())),
        )
    }
}

/// After a no, the rest of the line is for the agent.
fn choice(ask: &Ask, line: &str) -> Option<Answer> {
    let (first, rest) = line.trim().split_once([' ', ',']).unwrap_or((line.trim(), ""));
    let numbered = first.parse::<usize>().ok().and_then(|number| ask.options.get(number.checked_sub(1)?));
    match (first.to_lowercase().as_str(), numbered, rest) {
        (_, Some(option), "") => Some(Answer::Option(option.option_id.clone())),
        ("y" | "yes", _, "") if !ask.is_question() && ask.yes().is_some() => Some(Answer::Approve),
        ("a" | "always", _, "") if !ask.always.is_empty() => Some(Answer::Always(Scope::Thread)),
        ("n" | "no", ..) => Some(Answer::DenyWith(rest.into())),
        _ => None,
    }
}
