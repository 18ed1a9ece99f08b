//! The ACP registry: one JSON file that lists agents and the ways to get each.
//!
//! Only the part that is used has to be well formed.

use std::collections::BTreeMap;
use std::env::consts::{ARCH, OS};
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::address::Address;
use crate::binary::Binary;
use crate::download::Limits;
use crate::{Origin, Plan, names, npm, uv};

const LIMITS: Limits = Limits { bytes: 16 << 20, silence: Duration::from_secs(20), total: Duration::from_secs(60) };

pub fn look_up(url: &str, id: &str) -> Result<Option<Plan>, String> {
    let (address, mut bytes) = (Address::parse(url)?, vec![]);
    LIMITS.download(&address, &mut bytes, &mut |_| {})?;
    let unusable = |cause: &dyn std::fmt::Display| format!("{address} is not an agent registry: {cause}");
    let registry: Value = serde_json::from_slice(&bytes).map_err(|error| unusable(&error))?;
    let agents = registry["agents"].as_array().ok_or_else(|| unusable(&"it has no list of `agents`"))?;
    let plan = agents.iter().find(|entry| entry["id"] == id).map(|entry| plan(id, entry));
    plan.transpose().map_err(|cause| format!("the registry's entry for {id} cannot be used: {cause}"))
}

pub fn platform() -> String {
    format!("{}-{ARCH}", if OS == "macos" { "darwin" } else { OS })
}

fn plan(id: &str, entry: &Value) -> Result<Plan, String> {
    let version = names::version(field(entry, "version")?)?;
    let (ways, platform) = (&entry["distribution"], platform());
    // A binary comes first because it needs nothing else on the machine.
    let (way, origin) = match (&ways["binary"][&platform], &ways["npx"], &ways["uvx"]) {
        (way @ Value::Object(_), ..) => {
            (way, Origin::Binary(Binary::new(field(way, "archive")?, field(way, "sha256")?, field(way, "cmd")?)?))
        }
        (_, way @ Value::Object(_), _) => (way, Origin::Npm(npm::Packages::listed(field(way, "package")?, version)?)),
        (.., way @ Value::Object(_)) => (way, Origin::Uv(uv::Tool::listed(field(way, "package")?, version)?)),
        _ => return Err(format!("it has no binary for {platform}, and no npx or uvx package")),
    };
    Ok(Plan {
        id: id.to_owned(),
        name: entry["name"].as_str().unwrap_or(id).to_owned(),
        version: version.to_owned(),
        origin,
        args: field::<Option<_>>(way, "args")?.unwrap_or_default(),
        env: field::<Option<BTreeMap<_, _>>>(way, "env")?.unwrap_or_default(),
    })
}

fn field<'a, T: Deserialize<'a>>(object: &'a Value, key: &str) -> Result<T, String> {
    T::deserialize(&object[key]).map_err(|error| match object[key] {
        Value::Null => format!("`{key}` is missing"),
        _ => format!("`{key}`: {error}"),
    })
}
