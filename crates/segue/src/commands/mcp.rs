use segue_client::Client;
use segue_config::ForeignServer;
use segue_mcp::{SKILLS, Skill, Tools};
use segue_model::{Command, Error, Home, Result, ServerRow, Servers};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use crate::args::context::{Mcp, Skills};
use crate::prompter::Prompter;
use crate::{context, stdio, view};

/// What an agent starts. It talks through the socket that gives it no more than its thread has.
pub async fn for_session(home: Home, behind: Vec<String>) -> Result<u8> {
    let client = Client::new(home.clone(), context::binary()?).through(Some(home.session_socket()));
    let tools = Tools::new(client, segue_model::Caller::default(), Some(behind));
    until_signalled(async { segue_mcp::serve(tools).await.map(|()| 0) }).await
}

/// Dropping the work ends the gateway's servers, which a signal's own way of ending this process would leave behind.
pub async fn until_signalled(work: impl Future<Output = Result<u8>>) -> Result<u8> {
    let catch = |kind| signal(kind).map_err(Error::internal);
    let (mut interrupt, mut terminate, mut hangup) =
        (catch(SignalKind::interrupt())?, catch(SignalKind::terminate())?, catch(SignalKind::hangup())?);
    tokio::select! {
        result = work => result,
        _ = interrupt.recv() => Ok(130),
        _ = terminate.recv() => Ok(143),
        _ = hangup.recv() => Ok(129),
    }
}

pub async fn mcp(client: Client, command: Option<Mcp>, json: bool) -> Result<u8> {
    until_signalled(dispatch(client, command, json)).await
}

async fn dispatch(client: Client, command: Option<Mcp>, json: bool) -> Result<u8> {
    let tools = Tools::new(client.twin(), context::caller()?, None);
    match command {
        None if view::is_capable(std::io::stdin()) => {
            Err(Error::usage("`segue mcp` is a server, for an MCP client to start")
                .hint("`segue mcp --help` has its other uses."))
        }
        None => segue_mcp::serve(tools).await,
        Some(Mcp::List) => list(client, json).await,
        Some(Mcp::Import { names, yes }) => import(client, &names, yes).await,
        Some(Mcp::Call { tool: None, .. }) => stdio::json(&tools.list()),
        Some(Mcp::Call { tool: Some(tool), arguments }) => {
            let result = json!(tools.call(&tool, arguments.unwrap_or_default()).await);
            let blocks = result["content"].as_array().into_iter().flatten();
            let text = blocks.map(segue_model::media::describe).collect::<Vec<_>>().join("\n");
            match result["isError"] == true {
                failed if json => return stdio::json(&result).map(|()| failed.into()),
                true => Err(Error::internal(text)),
                false => stdio::out(format!("{}\n", view::inert(&text))),
            }
        }
    }
    .map(|()| 0)
}

async fn servers(client: &mut Client) -> Result<Servers> {
    client.command(Command::Servers { caller: context::caller()?, listed: None }).await
}

/// Those that Segue does not have yet.
fn foreign(own: &Servers) -> (Vec<ForeignServer>, Vec<String>) {
    let (mut found, problems) =
        std::env::home_dir().map(|home| segue_config::foreign_servers(&home)).unwrap_or_default();
    found.retain(|foreign| !own.servers.contains_key(&foreign.name));
    (found, problems)
}

async fn list(mut client: Client, json: bool) -> Result<()> {
    let servers = servers(&mut client).await?;
    let rows = servers.rows();
    if json {
        return stdio::json(&rows);
    }
    let cells = |row: ServerRow| {
        let (way, tools) = (
            if row.gateway { "gateway" } else { "direct" },
            row.tools.map_or("unknown".into(), |tools| tools.to_string()),
        );
        [row.name, row.transport.unwrap_or_default(), way.into(), tools, row.problem.unwrap_or_default()]
    };
    view::table(
        ["SERVER", "TRANSPORT", "WAY", "TOOLS", ""],
        rows.into_iter().map(cells).collect(),
        "No MCP server is set up.",
    )?;
    let names: Vec<_> = foreign(&servers).0.into_iter().map(|foreign| foreign.name).collect();
    if !names.is_empty() {
        view::tell(&format!(
            "Your other tools have {}. Give them to every agent with: segue mcp import",
            segue_model::some_of(&names)
        ));
    }
    Ok(())
}

async fn import(mut client: Client, names: &[String], yes: bool) -> Result<()> {
    let (mut found, problems) = foreign(&servers(&mut client).await?);
    problems.iter().for_each(|problem| view::tell(problem));
    if let Some(missing) = names.iter().find(|name| found.iter().all(|foreign| foreign.name != **name)) {
        return Err(Error::not_found(format!("there is no new server `{missing}` to import")));
    }
    found.retain(|foreign| names.is_empty() || names.contains(&foreign.name));
    if found.is_empty() {
        view::tell("There is no new server to import.");
    }
    for ForeignServer { name, tool, server } in found {
        let what = format!("{name}, from {tool} ({})", server.command.as_deref().unwrap_or("a URL"));
        if !yes && names.is_empty() {
            let unasked = || {
                Error::usage(format!("there is no terminal to ask on about {what}"))
                    .hint("Name the servers, or pass --yes.")
            };
            let answer = Prompter::ask(&format!("Import {}? [y/N] ", view::inert(&what))).await.ok_or_else(unasked)?;
            if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
                continue;
            }
        }
        let (key, value) = (format!("mcp_servers.{}", json!(name)), Some(server.to_toml()?));
        client.command::<()>(Command::SetConfig { key, value }).await?;
        view::tell(&format!("Imported {what}, behind the gateway."));
    }
    Ok(())
}

pub fn skills(command: Option<Skills>, json: bool) -> Result<()> {
    match command {
        None if json => {
            stdio::json(&SKILLS.map(|skill| json!({"name": skill.name, "description": skill.description()})))
        }
        None => view::table(
            ["SKILL", "WHAT IT DOES"],
            SKILLS.map(|skill| [skill.name.into(), skill.description().into()]).into(),
            "",
        ),
        Some(Skills::Show { name }) => stdio::out(Skill::named(&name)?.file),
        Some(Skills::Install { dir }) => SKILLS.iter().try_for_each(|skill| {
            let file = dir.join(skill.name).join("SKILL.md");
            if std::fs::read_to_string(&file).is_ok_and(|old| old != skill.file) {
                return Err(Error::usage(format!("{} is there, and differs", file.display()))
                    .hint("Delete it to get this version."));
            }
            let written =
                std::fs::create_dir_all(dir.join(skill.name)).and_then(|()| std::fs::write(&file, skill.file));
            written
                .map(|()| view::tell(&format!("Wrote {}.", file.display())))
                .map_err(|error| Error::file("write", &file, error))
        }),
    }
}
