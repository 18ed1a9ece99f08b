//! Writes the OpenAPI document as `docs/endpoints.md`.

use serde_json::{Map, Value};

use super::{PLACE, SENT};

const INTRODUCTION: &str = "\
# Endpoints, commands and types

<!-- Generated from crates/server/openapi.json. -->

[API and events](api.md) says how to connect. A field with `?` may be missing or null. In what you send, so may any that
has a default in [the OpenAPI file](../crates/server/openapi.json).
";

struct Schemas<'a>(&'a Map<String, Value>);

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn fields(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// On one line, and without Rust's links.
fn prose(text: &Value) -> String {
    let text = text.as_str().unwrap_or_default().replace('\n', " ").replace('|', "\\|");
    text.replace("[`crate::", "`").replace("[`", "`").replace("`]", "`")
}

fn joined(parts: impl IntoIterator<Item = String>, between: &str) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(between)
}

fn variants(schema: &Value) -> impl Iterator<Item = &Value> {
    items(&schema["oneOf"]).chain(items(&schema["anyOf"])).filter(|variant| variant["type"] != "null")
}

fn is_nullable(schema: &Value) -> bool {
    items(&schema["type"]).any(|kind| kind == "null")
        || items(&schema["anyOf"]).any(|one| one["type"] == "null" || is_nullable(one))
}

impl Schemas<'_> {
    fn whole(&self, schema: &Value) -> String {
        self.shape(schema) + if is_nullable(schema) { " or null" } else { "" }
    }

    /// What a value is, in a few words.
    fn shape(&self, schema: &Value) -> String {
        let named = schema["$ref"].as_str().map(|target| target.trim_start_matches(PLACE).trim_end_matches(SENT));
        let link = named.map(|name| format!("[{name}](#{})", name.to_lowercase()));
        let own = if schema.get("properties").is_some() {
            format!("{{{}}}", joined(self.members(schema).map(|(member, _)| member), ", "))
        } else if schema.get("const").is_some() || schema.get("enum").is_some() {
            joined(
                schema.get("const").into_iter().chain(items(&schema["enum"])).map(|word| format!("`{word}`")),
                " or ",
            )
        } else if variants(schema).next().is_some() {
            joined(variants(schema).map(|variant| self.shape(variant)), " or ")
        } else if let Some(parts) = schema.get("prefixItems") {
            format!("[{}]", joined(items(parts).map(|part| self.shape(part)), ", "))
        } else if let Some(item) = schema.get("items") {
            format!("list of {}", self.shape(item))
        } else if schema["additionalProperties"].is_object() {
            format!("map of {}", self.shape(&schema["additionalProperties"]))
        } else {
            let kind = items(&schema["type"]).next().unwrap_or(&schema["type"]).as_str();
            kind.unwrap_or(if link.is_some() { "" } else { "any" }).to_owned()
        };
        joined([own, link.unwrap_or_default()], " with ")
    }

    /// Each field's name and shape, and its schema.
    fn members<'s>(&self, schema: &'s Value) -> impl Iterator<Item = (String, &'s Value)> {
        let mut all: Vec<_> = fields(&schema["properties"]).collect();
        all.sort_by_key(|(_, field)| field.get("const").is_none());
        all.into_iter().map(|(name, field)| {
            let is_sure = items(&schema["required"]).any(|required| required == name) && !is_nullable(field);
            (format!("`{name}{}` {}", if is_sure { "" } else { "?" }, self.shape(field)), field)
        })
    }

    fn endpoints(&self, paths: &Value) -> String {
        let body = |holder: &Value| {
            let one = |(kind, body): (&String, &Value)| match kind.as_str() {
                "application/json" => self.whole(&body["schema"]),
                "application/x-ndjson" => format!("lines of {}", self.shape(&body["schema"])),
                _ => format!("`{kind}`"),
            };
            joined(fields(&holder["content"]).map(one), " or ")
        };
        let mut table = String::from("| Request | Query or body | Reply | Meaning |\n| --- | --- | --- | --- |\n");
        for (path, methods) in fields(paths) {
            for (method, operation) in fields(methods) {
                let query = items(&operation["parameters"]).filter(|parameter| parameter["in"] == "query");
                let names = query.map(|parameter| format!("`{}`", prose(&parameter["name"])));
                let sent = joined(names.chain([body(&operation["requestBody"])]), ", ");
                let meaning = joined([prose(&operation["summary"]), prose(&operation["description"])], ". ");
                let (method, reply) = (method.to_uppercase(), body(&operation["responses"]["200"]));
                table += &format!("| `{method} {path}` | {sent} | {reply} | {meaning} |\n");
            }
        }
        table
    }

    fn commands(&self) -> String {
        let row = |command: &Value| {
            let mut rest = command.clone();
            let tag = rest["properties"].as_object_mut().unwrap().remove("type").unwrap();
            let (name, meaning) = (tag["const"].as_str().unwrap(), prose(&command["description"]));
            assert!(!meaning.is_empty(), "the command {name} has no doc comment");
            let whole = command.get("$ref").map(|target| self.shape(&serde_json::json!({"$ref": target})));
            let sent = joined(self.members(&rest).map(|(member, _)| member).chain(whole), ", ");
            format!("| `{name}` | {sent} | {} | {meaning} |\n", self.whole(&self.0["Replies"]["properties"][name]))
        };
        let rows: String = variants(&self.0["RequestInput"]).map(row).collect();
        format!("| `type` | Fields | Reply | Meaning |\n| --- | --- | --- | --- |\n{rows}")
    }

    fn definition(&self, name: &str, schema: &Value) -> String {
        let told = |what: String, schema: &Value| joined([what, prose(&schema["description"])], ": ");
        let members = self.members(schema).map(|(member, field)| told(member, field));
        let choices = variants(schema).map(|variant| told(format!("*either* {}", self.shape(variant)), variant));
        let lines = joined(members.chain(choices), "<br>");
        let lines = if lines.is_empty() { self.shape(schema) } else { lines };
        let cell = joined([prose(&schema["description"]), lines], "<br>");
        format!("| <a id=\"{}\"></a>{name} | {cell} |\n", name.to_lowercase())
    }

    /// A type that goes both ways is listed once, as it is received.
    fn types(&self) -> String {
        let is_listed = |name: &str| {
            !["Replies", "RequestInput"].contains(&name)
                && !name.strip_suffix(SENT).is_some_and(|twin| self.0.contains_key(twin))
        };
        let listed = self.0.iter().filter(|(name, _)| is_listed(name));
        let rows: String = listed.map(|(name, schema)| self.definition(name.trim_end_matches(SENT), schema)).collect();
        format!("| Type | What it holds |\n| --- | --- |\n{rows}")
    }
}

pub fn page(document: &Value) -> String {
    let schemas = Schemas(document["components"]["schemas"].as_object().unwrap());
    let (endpoints, commands, types) = (schemas.endpoints(&document["paths"]), schemas.commands(), schemas.types());
    format!(
        "{INTRODUCTION}\n## Endpoints\n\n{endpoints}\n## Commands\n\n\
         <a id=\"request\"></a>A request has an `id`, a `type` and that type's fields.\n\n{commands}\n## Types\n\n{types}"
    )
}
