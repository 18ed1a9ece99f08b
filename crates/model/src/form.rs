//! Forms that an agent asks a person to fill in, which come as a flat JSON schema.

use serde_json::{Map, Value};

use crate::{Error, Result};

#[derive(Debug, Clone, Copy)]
pub struct Field<'a> {
    pub name: &'a str,
    pub required: bool,
    schema: &'a Value,
}

pub fn fields(form: &Value) -> impl Iterator<Item = Field<'_>> {
    let required = |name: &String| form["required"].as_array().is_some_and(|all| all.iter().any(|one| one == name));
    form["properties"].as_object().into_iter().flatten().map(move |(name, schema)| Field {
        name,
        required: required(name),
        schema,
    })
}

/// Checks what was given against the form, and adds the defaults.
pub fn fill(form: &Value, given: &Map<String, Value>) -> Result<Value> {
    if let Some(stray) = given.keys().find(|name| fields(form).all(|field| field.name != *name)) {
        let names: Vec<_> = fields(form).map(|field| field.name).collect();
        return Err(Error::usage(format!("the form has no field `{stray}`, only {}", names.join(", "))));
    }
    let mut filled = Map::new();
    for field in fields(form) {
        filled.extend(field.read(given.get(field.name))?.map(|value| (field.name.to_owned(), value)));
    }
    Ok(filled.into())
}

impl Field<'_> {
    /// Each value with its title.
    fn choices(&self) -> Vec<(&str, &str)> {
        let schema = self.schema.get("items").unwrap_or(self.schema);
        let listed = ["enum", "oneOf", "anyOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
        listed
            .filter_map(|choice| {
                choice
                    .as_str()
                    .or(choice["const"].as_str())
                    .map(|value| (value, choice["title"].as_str().unwrap_or(value)))
            })
            .collect()
    }

    /// What it asks for and what it takes.
    pub fn describe(&self) -> String {
        let takes = match (self.choices(), self.schema["type"].as_str().unwrap_or("string")) {
            (choices, kind) if !choices.is_empty() => {
                let titles: Vec<_> = choices.iter().map(|(_, title)| *title).collect();
                format!("{} of {}", if kind == "array" { "any" } else { "one" }, titles.join(", "))
            }
            (_, "boolean") => "yes or no".into(),
            (_, kind) => kind.replace("string", "text"),
        };
        let otherwise = match (self.schema.get("default").filter(|value| !value.is_null()), self.required) {
            (Some(default), _) => format!("; default {default}"),
            (None, true) => String::new(),
            (None, false) => "; optional".into(),
        };
        let words = ["title", "description"].into_iter().filter_map(|key| self.schema[key].as_str());
        format!("{} ({takes}{otherwise})", words.collect::<Vec<_>>().join(": ")).trim().to_owned()
    }

    /// The field's value, from JSON or from what a person typed.
    pub fn read(&self, given: Option<&Value>) -> Result<Option<Value>> {
        let wrong = |problem: &str| Error::usage(format!("`{}` {problem}: {}", self.name, self.describe()));
        let Some(given) = given.filter(|given| *given != "") else {
            let default = self.schema.get("default").filter(|value| !value.is_null()).cloned();
            return if default.is_none() && self.required { Err(wrong("is missing")) } else { Ok(default) };
        };
        let text = given.as_str().map_or_else(|| given.to_string(), str::to_owned);
        let within = |size: f64, low: &str, high: &str| {
            self.schema[low].as_f64().is_none_or(|low| size >= low)
                && self.schema[high].as_f64().is_none_or(|high| size <= high)
        };
        let number = |value: Option<Value>| {
            value.filter(|value| value.as_f64().is_some_and(|size| within(size, "minimum", "maximum")))
        };
        let value = match self.schema["type"].as_str() {
            Some("boolean") => match text.trim().to_lowercase().as_str() {
                "y" | "yes" | "true" | "on" => Some(true.into()),
                "n" | "no" | "false" | "off" => Some(false.into()),
                _ => None,
            },
            Some("integer") => number(text.trim().parse::<i64>().ok().map(Value::from)),
            Some("number") => number(text.trim().parse::<f64>().ok().map(Value::from)),
            Some("array") => {
                let typed = || text.split(',').map(str::to_owned).collect();
                let parts: Vec<String> = serde_json::from_value(given.clone()).unwrap_or_else(|_| typed());
                let chosen = parts.iter().map(|part| self.choose(part)).collect::<Option<Vec<_>>>();
                chosen.filter(|chosen| within(chosen.len() as f64, "minItems", "maxItems")).map(Value::from)
            }
            _ => self
                .choose(&text)
                .filter(|text| within(text.chars().count() as f64, "minLength", "maxLength"))
                .map(Value::from),
        };
        value.map(Some).ok_or_else(|| wrong(&format!("cannot be `{text}`")))
    }

    fn choose(&self, text: &str) -> Option<String> {
        let choices = self.choices();
        let fits =
            |(value, title): &&(&str, &str)| [value, title].iter().any(|word| word.eq_ignore_ascii_case(text.trim()));
        if choices.is_empty() {
            Some(text.to_owned())
        } else {
            choices.iter().find(fits).map(|(value, _)| (*value).to_owned())
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn typed_answers_take_their_fields_types_or_are_refused() {
        let form = json!({"required": ["name"], "properties": {
            "name": {"type": "string", "minLength": 2},
            "count": {"type": "integer", "maximum": 9, "default": 1},
            "sure": {"type": "boolean"},
            "colour": {"type": "string", "oneOf": [{"const": "r", "title": "Red"}]},
            "parts": {"type": "array", "items": {"enum": ["a", "b"]}},
        }});
        let filled = |given: Value| fill(&form, given.as_object().unwrap()).map_err(|error| error.message);
        let expected = json!({"name": "42", "count": 1, "sure": true, "colour": "r", "parts": ["b", "a"]});
        assert_eq!(filled(json!({"name": "42", "sure": "Y", "colour": "red", "parts": "b, a"})), Ok(expected.clone()));
        assert_eq!(filled(expected.clone()), Ok(expected));
        for (given, problem) in [
            (json!({}), "`name` is missing"),
            (json!({"name": "x"}), "`name` cannot be `x`"),
            (json!({"name": "xy", "count": "10"}), "`count` cannot be `10`"),
            (json!({"name": "xy", "colour": "blue"}), "`colour` cannot be `blue`: (one of Red; optional)"),
            (json!({"nmae": "xy"}), "the form has no field `nmae`"),
        ] {
            assert!(filled(given).unwrap_err().starts_with(problem), "{problem}");
        }
    }
}
