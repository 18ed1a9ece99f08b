//! Holding an answer to a JSON schema.

use serde_json::Value;

const MAX_BYTES: usize = 64 << 10;
const FAULTS_NAMED: usize = 5;
/// How many brackets are tried as the start of the answer.
const MAX_STARTS: usize = 200;

pub struct Schema {
    pub source: Value,
    validator: jsonschema::Validator,
}

impl Schema {
    pub fn new(source: Value) -> Result<Self, String> {
        if !source.is_object() || source.to_string().len() > MAX_BYTES {
            return Err(format!("a schema is a JSON object of up to {} KiB", MAX_BYTES >> 10));
        }
        let validator =
            jsonschema::validator_for(&source).map_err(|error| format!("the schema is not valid: {error}"))?;
        Ok(Self { source, validator })
    }

    pub fn request(&self) -> String {
        format!("\n\nEnd with one JSON value that fits this JSON Schema, and write nothing after it:\n{}", self.source)
    }

    /// The value that the text is, or else the last object or list in it, since models put words and fences around one.
    pub fn read(&self, text: &str) -> Result<Value, String> {
        let value = serde_json::from_str(text).ok().or_else(|| last_value(text)).ok_or("the output holds no JSON")?;
        let describe = |error: jsonschema::ValidationError| {
            let (place, what) = (error.instance_path().to_string(), error.to_string());
            format!("{}{}{}", place, if place.is_empty() { "" } else { ": " }, segue_model::head(&what, 300))
        };
        let faults: Vec<_> = self.validator.iter_errors(&value).take(FAULTS_NAMED).map(describe).collect();
        if faults.is_empty() {
            Ok(value)
        } else {
            Err(format!("the output does not fit its schema: {}", faults.join("; ")))
        }
    }
}

fn last_value(text: &str) -> Option<Value> {
    let (mut rest, mut last) = (text, None);
    for _ in 0..MAX_STARTS {
        let Some(start) = rest.find(['{', '[']) else { return last };
        let mut values = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<Value>();
        let (value, length) = match values.next() {
            Some(Ok(value)) => (Some(value), values.byte_offset()),
            // It was cut off, and what lies inside it is not the answer.
            Some(Err(error)) if error.is_eof() => return None,
            _ => (None, 1),
        };
        (last, rest) = (value.or(last), &rest[start + length..]);
    }
    None
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_answer_is_found_among_words_and_held_to_its_schema() {
        let schema =
            Schema::new(json!({"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}))
                .unwrap();
        for text in [r#"{"ok": true}"#, "Not {\"ok\": false} [sic], but:\n```json\n{\"ok\": true}\n```\nDone."] {
            assert_eq!(schema.read(text), Ok(json!({"ok": true})));
        }
        assert!(schema.read(r#"{"ok": "yes"}"#).unwrap_err().contains("/ok"));
        assert!(schema.read(r#"{"list": [{"ok": true}, "#).unwrap_err().contains("no JSON"));
        assert!(Schema::new(json!({"type": "nothing"})).is_err());
    }
}
