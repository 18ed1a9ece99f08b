//! Downloads happen here and not in the daemon: they use the caller's proxy, npm and terminal, and end with Ctrl-C.

use std::io::IsTerminal;

use segue_client::Client;
use segue_install::{Plan, Progress};
use segue_model::{AgentRow, Error, Result};

use super::agents;
use crate::prompter::Prompter;
use crate::{context, stdio, view};

pub async fn install(client: &mut Client, name: &str) -> Result<()> {
    context::only_here("installing an agent")?;
    let row = agents::row(client, name).await?;
    let plan = plan(client, name, row.as_ref()).await?;
    view::tell(&format!("Installing {} {} from {}.", plan.name, plan.version, plan.source()));
    let (live, mut drawn) = (std::io::stderr().is_terminal(), false);
    let mut show = |progress| match progress {
        Progress::Step(text) | Progress::Warning(text) => {
            view::tell(&format!("{}{text}", if std::mem::take(&mut drawn) { "\n" } else { "" }))
        }
        Progress::Bytes { done, total } if live => {
            drawn = true;
            stdio::err(format!(
                "\r{:.1}{} MB",
                done as f64 / 1e6,
                total.map(|total| format!(" of {:.1}", total as f64 / 1e6)).unwrap_or_default()
            ));
        }
        Progress::Bytes { .. } => {}
    };
    let installed = plan.install(&client.home().agents_dir(), &mut show).map_err(Error::internal)?;
    view::tell(
        &match agents::row(client, name).await?.filter(|row| row.command.first() != installed.command.first()) {
            Some(row) => format!("Installed, but `{}` comes first and is what will run.", row.command.join(" ")),
            None => format!("Installed. Use it with: segue run -a {name} PROMPT"),
        },
    );
    Ok(())
}

/// The registry's pinned version, or else the one that Segue was tested with.
async fn plan(client: &mut Client, name: &str, row: Option<&AgentRow>) -> Result<Plan> {
    let settings = client.config(&context::cwd()?).await?;
    let registry =
        settings.iter().find(|setting| setting.key == "install.registry").and_then(|setting| setting.value.as_str());
    let id = row.map_or(name, |row| row.like.as_ref().unwrap_or(&row.id)).to_lowercase();
    let mut ids = vec![row.map_or(&id, |row| &row.registry_id), &id];
    ids.dedup();
    let listed =
        ids.into_iter().find_map(|id| Plan::from_registry(registry.unwrap_or_default(), id).transpose()).transpose();
    match (listed, row.filter(|row| !row.packages.is_empty())) {
        (Ok(Some(mut plan)), _) => {
            plan.id = id;
            Ok(plan)
        }
        (listed, Some(row)) => {
            listed.err().into_iter().for_each(|why| view::tell(&format!("The ACP registry is of no help: {why}")));
            Plan::from_npm(&id, &row.name, &row.packages, &row.stock_command).map_err(Error::internal)
        }
        (Ok(None), None) => Err(Error::not_found(format!("the ACP registry has no agent named `{name}`"))),
        (Err(why), None) => Err(Error::internal(why)),
    }
}

/// On a terminal, offers to install an agent that is missing. Tells whether it is there now.
pub async fn offer(client: &mut Client, agent: Option<&str>) -> Result<bool> {
    let Some(name) = agent.and_then(|agent| agent.split(':').next()) else { return Ok(false) };
    if context::is_afar() || agents::row(client, name).await?.is_none_or(|row| row.installed || row.packages.is_empty())
    {
        return Ok(false);
    }
    if !matches!(
        Prompter::ask(&format!("{name} is not installed. Download it now? [y/N] ")).await.as_deref(),
        Some("y" | "yes")
    ) {
        return Ok(false);
    }
    install(client, name).await.map(|()| true)
}
