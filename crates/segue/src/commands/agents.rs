use segue_client::Client;
use segue_model::{AgentRow, Checkup, Command, Error, ModelRow, NewAgent, Result};

use super::{install, login};
use crate::args::Agents;
use crate::view::matrix;
use crate::{context, stdio, view};

pub async fn agents(mut client: Client, command: Option<Agents>, markdown: bool, json: bool) -> Result<u8> {
    match command {
        None if json => stdio::json(&rows(&mut client).await?)?,
        None if markdown => stdio::out(matrix::page(&rows(&mut client).await?))?,
        None => matrix::print(&rows(&mut client).await?)?,
        Some(Agents::Show { name }) => {
            let row = row(&mut client, &name)
                .await?
                .ok_or_else(|| Error::not_found(format!("there is no agent named `{name}`")))?;
            if json { stdio::json(&row)? } else { matrix::print_one(&row)? }
        }
        Some(Agents::Add { name, like, env, url, token_env, remote_cwd, mut command }) => {
            // It will be started from wherever its thread works.
            if let Some(program) = command.first_mut().filter(|program| program.contains('/')) {
                *program = context::at_daemon(program.as_ref())?.to_string_lossy().into_owned();
            }
            let agent = NewAgent {
                name: name.clone(),
                command,
                like,
                env: env.into_iter().collect(),
                url,
                token_env,
                remote_cwd,
            };
            client.command::<()>(Command::AddAgent(agent.into())).await?;
            view::tell(&match row(&mut client, &name).await?.is_some_and(|row| row.installed) {
                true => format!("Added {name}. Use it with: segue run -a {name} PROMPT"),
                false => format!("Added {name}, but its command is not installed."),
            });
        }
        Some(Agents::Rm { name }) => {
            client.command::<()>(Command::RemoveAgent { name: name.clone() }).await?;
            view::tell(&format!("Removed {name}."));
        }
        Some(Agents::Probe { agents }) => return probe(client, agents, json).await,
        Some(Agents::Models { agent }) => models(client, agent, json).await?,
        Some(Agents::Install { name }) => install::install(&mut client, &name).await?,
        Some(Agents::Login { name, method }) => return login::login(client, name, method).await,
    }
    Ok(0)
}

async fn rows(client: &mut Client) -> Result<Vec<AgentRow>> {
    client.agents(&context::search_path(), &context::cwd()?).await
}

pub async fn row(client: &mut Client, name: &str) -> Result<Option<AgentRow>> {
    Ok(rows(client).await?.into_iter().find(|row| row.id.eq_ignore_ascii_case(name)))
}

pub async fn check(client: &mut Client, agents: Vec<String>, refresh: bool) -> Result<Vec<Checkup>> {
    client.command(Command::Probe { agents, caller: context::caller()?, refresh }).await
}

/// An agent that answered `initialize` has told what the matrix needs, even if it is signed out.
async fn probe(mut client: Client, agents: Vec<String>, json: bool) -> Result<u8> {
    let checkups = check(&mut client, agents, false).await?;
    if json {
        stdio::json(&checkups)?;
    } else {
        let mut rows = rows(&mut client).await?;
        rows.retain(|row| checkups.iter().any(|checkup| checkup.agent == row.id));
        matrix::print(&rows)?;
    }
    for (checkup, step) in
        checkups.iter().filter_map(|checkup| Some((checkup, checkup.steps.last().filter(|step| !step.ok)?)))
    {
        view::tell(&format!(
            "{0} failed at {1}: {2}. `segue doctor {0}` tells more.",
            checkup.agent, step.step, step.detail
        ));
    }
    Ok(u8::from(!checkups.iter().all(|checkup| checkup.steps.iter().any(|step| step.ok && step.step == "initialize"))))
}

async fn models(mut client: Client, agent: Option<String>, json: bool) -> Result<()> {
    let (path, cwd, named) = (context::search_path(), context::cwd()?, Vec::from_iter(agent.clone()));
    let mut models = client.models(agent.as_deref(), &path, &cwd).await?;
    let never_seen = async |client: &mut Client, name| {
        Ok::<_, Error>(row(client, name).await?.is_some_and(|row| row.installed && !row.capabilities.live))
    };
    // With nothing to answer from, the user would rather wait than be told to come back.
    if let Some(name) = agent.as_deref().filter(|_| models.is_empty())
        && never_seen(&mut client, name).await?
    {
        check(&mut client, named, false).await?;
        models = client.models(agent.as_deref(), &path, &cwd).await?;
    } else {
        check(&mut client, named, true).await?;
    }
    if json {
        return stdio::json(&models);
    }
    let line = |model: ModelRow| {
        let marks: Vec<_> = model.default.then(|| "default".into()).into_iter().chain(model.tiers).collect();
        [model.agent, model.id, model.name, marks.join(", ")]
    };
    view::table(
        ["AGENT", "MODEL", "NAME", ""],
        models.into_iter().map(line).collect(),
        "No models are listed. `segue agents probe` asks the agents again.",
    )
}
