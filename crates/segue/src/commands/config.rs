use std::path::Path;

use segue_client::Client;
use segue_model::{Command, Error, Result, Setting};
use serde_json::Value;

use crate::args::Config;
use crate::{context, stdio, view};

pub async fn config(mut client: Client, command: Option<Config>, json: bool) -> Result<()> {
    let file = client.home().config_file.clone();
    match command.unwrap_or(Config::Get { key: None }) {
        Config::Get { key } => get(client.config(&context::cwd()?).await?, key, json),
        Config::Set { key, value } => client.command(Command::SetConfig { key, value: Some(value) }).await,
        Config::Unset { key } => client.command(Command::SetConfig { key, value: None }).await,
        Config::Path => context::only_here("`config path`").and_then(|()| stdio::out(format!("{}\n", file.display()))),
        Config::Edit => {
            edit(&file)?;
            client.config(&context::cwd()?).await.map(drop)
        }
    }
}

fn get(mut settings: Vec<Setting>, key: Option<String>, json: bool) -> Result<()> {
    let plain = |value: &Value| {
        value.as_str().map_or_else(|| if value.is_null() { String::new() } else { value.to_string() }, str::to_owned)
    };
    if let Some(key) = key {
        if let Some(Setting { value, .. }) = settings.iter().find(|setting| setting.key == key) {
            return if json { stdio::json(value) } else { stdio::out(format!("{}\n", view::inert(&plain(value)))) };
        }
        settings.retain(|setting| setting.key.starts_with(&format!("{key}.")));
        if settings.is_empty() {
            return Err(Error::usage(format!("there is no setting `{key}`")).hint("`segue config` lists them."));
        }
    }
    if json {
        return stdio::json(&settings);
    }
    let rows = settings.into_iter().map(|Setting { key, value, source }| [key, source, plain(&value)]);
    view::table(["KEY", "FROM", "VALUE"], rows.collect(), "")
}

pub fn edit(file: &Path) -> Result<()> {
    context::only_here("editing a file")?;
    if let Some(dir) = file.parent() {
        std::fs::create_dir_all(dir).map_err(|error| Error::file("create", dir, error))?;
    }
    let editor =
        ["VISUAL", "EDITOR"].iter().find_map(|name| std::env::var(name).ok().filter(|editor| !editor.is_empty()));
    let editor = editor.unwrap_or("vi".into());
    // The variable may hold arguments, as git allows. The file may come to hold keys, so only the user can open it.
    let line = format!("umask 077; {editor} \"$1\"");
    match std::process::Command::new("/bin/sh").args(["-c", &line, "sh"]).arg(file).status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(Error::internal(format!("`{editor}` failed: {status}"))),
        Err(error) => Err(Error::internal(format!("cannot start `{editor}`: {error}"))),
    }
}

pub async fn trust(mut client: Client, revoke: bool) -> Result<()> {
    let segue_model::Trusted { file, grants } = client.command(Command::Trust { cwd: context::cwd()?, revoke }).await?;
    let file = file.display();
    view::tell(&if revoke {
        format!("{file} is not trusted any more.")
    } else {
        format!("{file} is trusted until it changes.")
    });
    grants.iter().for_each(|grant| view::tell(&format!("  {grant}")));
    Ok(())
}
