//! Changes to the user's file. They keep its comments and layout, and never leave it broken.

use std::io::Write;
use std::path::Path;

use segue_model::{Error, Result, Rule};
use toml_edit::{ArrayOfTables, DocumentMut, Item, Key, Table, TableLike, Value};

use crate::{AgentConfig, Config, Words, read};

/// Sets a dotted key, or removes it. The value is TOML if the key takes that, and else a string.
pub fn set(path: &Path, key: &str, value: Option<&str>) -> Result<()> {
    let parts = Key::parse(key).map_err(|_| Error::usage(format!("`{key}` is not a key such as defaults.agent")))?;
    let parts: Vec<_> = parts.iter().map(Key::get).collect();
    let Some(text) = value else { return change(path, &parts, Item::None) };
    let typed = text.parse::<Value>().ok().map(|value| change(path, &parts, value.into()));
    typed.filter(Result::is_ok).unwrap_or_else(|| change(path, &parts, text.into()))
}

pub fn add_agent(path: &Path, name: &str, agent: &AgentConfig) -> Result<()> {
    let mut table = Table::new();
    if let Some(Words::Whole(command)) = &agent.command {
        table["command"] = command.iter().collect::<Value>().into();
    }
    let remote_cwd = agent.remote_cwd.as_ref().map(|dir| dir.to_string_lossy().into_owned());
    for (key, text) in
        [("like", &agent.like), ("url", &agent.url), ("token_env", &agent.token_env), ("remote_cwd", &remote_cwd)]
    {
        if let Some(text) = text {
            table[key] = text.into();
        }
    }
    if !agent.env.is_empty() {
        table["env"] = agent.env.iter().collect::<Value>().into();
    }
    change(path, &["agents", name], table.into())
}

pub fn set_focus(path: &Path, focus: &segue_model::Focus) -> Result<()> {
    segue_attention::check(focus).map_err(Error::usage)?;
    let mut new: DocumentMut = toml::to_string(focus).map_err(Error::usage)?.parse().map_err(Error::usage)?;
    new.retain(|_, item| item.as_array().is_none_or(|list| !list.is_empty()));
    rewrite(path, "focus", |document| {
        let keys = ["quiet", "zone", "until", "project", "through", "pin"];
        keys.iter().try_for_each(|key| put(document, &["focus", key], new.remove(key).unwrap_or_default()))
    })
}

pub fn remove_agent(path: &Path, name: &str) -> Result<()> {
    change(path, &["agents", name], Item::None)
}

pub fn add_rules(path: &Path, rules: &[Rule]) -> Result<()> {
    Config::load(path)?;
    rewrite(path, "rules", |document| {
        let list = rules_in(document)?;
        for rule in rules {
            let mut table = toml::to_string(rule)
                .map_err(|error| error.to_string())?
                .parse::<DocumentMut>()
                .map_err(|error| error.to_string())?
                .into_table();
            for (_, item) in table.iter_mut() {
                let only = item.as_array().filter(|list| list.len() == 1).and_then(|list| list.get(0)).cloned();
                *item = only.map_or(item.clone(), |only| only.decorated(" ", "").into());
            }
            table.set_position(None);
            table.decor_mut().clear();
            list.push(table);
        }
        Ok(())
    })
}

pub fn remove_rule(path: &Path, rule: &Rule) -> Result<()> {
    let at = Config::load(path)?.rules.iter().position(|stated| stated.rule == *rule);
    rewrite(path, "rules", |document| {
        let list = rules_in(document)?;
        list.remove(at.filter(|at| *at < list.len()).ok_or("the file has changed")?);
        Ok(())
    })
}

fn rules_in(document: &mut DocumentMut) -> Result<&mut ArrayOfTables, String> {
    let item = document.entry("rules").or_insert(Item::None);
    *item = std::mem::take(item).into_array_of_tables().unwrap_or_default().into();
    item.as_array_of_tables_mut().ok_or("it is not a list".into())
}

/// Makes a change, unless the file would be wrong after it.
fn rewrite(path: &Path, key: &str, edit: impl FnOnce(&mut DocumentMut) -> Result<(), String>) -> Result<()> {
    let before = read(path)?;
    let broken = || Config::parse(path, &before).err();
    let mut document: DocumentMut = before.parse().map_err(|error| broken().unwrap_or_else(|| Error::usage(error)))?;
    let refused = |cause: &str| Error::usage(format!("cannot set {key}: {cause}"));
    edit(&mut document).map_err(|cause| refused(&cause))?;
    let after = document.to_string();
    if let Err(error) = toml::from_str::<Config>(&after) {
        return Err(broken().unwrap_or_else(|| refused(error.message().trim())));
    }
    Config::parse(path, &after)?;
    replace(path, &after).map_err(|error| Error::file("write", path, error))
}

fn change(path: &Path, key: &[&str], item: Item) -> Result<()> {
    rewrite(path, &key.join("."), |document| put(document, key, item))
}

fn put(document: &mut DocumentMut, key: &[&str], item: Item) -> Result<(), String> {
    let (last, parents) = key.split_last().ok_or("the key is empty")?;
    let mut table: &mut dyn TableLike = document.as_table_mut();
    for name in parents {
        let mut implicit = Table::new();
        implicit.set_implicit(true);
        let parent = table.entry(name).or_insert(implicit.into()).as_table_like_mut();
        table = parent.ok_or_else(|| format!("`{name}` is not a table"))?;
    }
    match (table.get_mut(last), item) {
        (_, Item::None) => drop(table.remove(last)),
        (Some(Item::Value(old)), Item::Value(mut new)) => {
            *new.decor_mut() = old.decor().clone();
            *old = new;
        }
        (_, item) => drop(table.insert(last, item)),
    }
    Ok(())
}

/// Replaces the file at once, with one that only the user can open. A link, as into a dotfiles repository, stays.
fn replace(path: &Path, text: &str) -> std::io::Result<()> {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let dir = path.parent().ok_or(std::io::ErrorKind::InvalidInput)?;
    std::fs::create_dir_all(dir)?;
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    file.as_file_mut().write_all(text.as_bytes())?;
    file.as_file().sync_data()?;
    file.persist(&path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edits_keep_comments_and_refuse_bad_values() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("config.toml");
        std::fs::write(&path, "# mine\n[limits]\nidle_agents = 1 # small laptop\n").unwrap();
        set(&path, "limits.idle_agents", Some("2")).unwrap();
        set(&path, "defaults.agent", Some("4")).unwrap();
        set(&path, "defaults.allow", Some("edit")).unwrap();
        set(&path, "defaults.allow", None).unwrap();
        assert!(set(&path, "limits.idle_agents", Some("many")).unwrap_err().message.contains("limits.idle_agents"));
        assert!(set(&path, "limits.nothing", Some("1")).unwrap_err().message.contains("unknown field"));
        let expected = "# mine\n[limits]\nidle_agents = 2 # small laptop\n\n[defaults]\nagent = \"4\"\n";
        assert_eq!(std::fs::read_to_string(&path).unwrap(), expected);
    }
}
