//! Makes `docs/settings.md` from the comments and defaults of the keys.

use schemars::generate::SchemaSettings;
use serde_json::Value;

use crate::Config;

const INTRODUCTION: &str = "\
# Settings

<!-- Generated from crates/config/src/keys.rs, and the types that it names. -->

Every key of [`config.toml`](configuration.md). A duration is `\"90s\"`, `\"5m\"` or a number of seconds.
";

fn meaning(key: &str, schema: &Value) -> String {
    schema["description"].as_str().unwrap_or_else(|| panic!("`{key}` has no doc comment")).replace('\n', " ")
}

fn rows(prefix: &str, table: &Value) -> String {
    let row = |(name, field): (&String, &Value)| {
        let key = format!("{prefix}{name}");
        if field.get("properties").is_some() {
            return rows(&format!("{key}."), field);
        }
        let is_empty = ["null", "[]", "{}"].contains(&field["default"].to_string().as_str());
        let default = if is_empty { String::new() } else { format!("`{}` ", field["default"]) };
        format!("| `{key}` | {default}| {} |\n", meaning(&key, field))
    };
    table["properties"].as_object().unwrap().iter().map(row).collect()
}

fn page() -> String {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    let schema = settings.into_generator().into_root_schema_for::<Config>().to_value();
    let section = |(name, section): (&String, &Value)| {
        let (header, table) = match (section.get("items"), &section["additionalProperties"]) {
            (Some(item), _) => (format!("[[{name}]]"), item),
            (_, entry @ Value::Object(_)) => (format!("[{name}.NAME]"), entry),
            _ => (format!("[{name}]"), section),
        };
        let (meaning, rows) = (meaning(name, section), rows("", table));
        format!("\n## `{header}`\n\n{meaning}\n\n| Key | Default | Meaning |\n| --- | --- | --- |\n{rows}")
    };
    INTRODUCTION.to_owned() + &schema["properties"].as_object().unwrap().iter().map(section).collect::<String>()
}

#[test]
fn the_page_of_settings_is_up_to_date() {
    expect_test::expect_file![concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md")].assert_eq(&page());
}
