//! The capability matrix: on a terminal, for one agent, and as a page of the manual.

use segue_model::{AgentRow, Availability, Capabilities, Result, findings};

use super::{inert, table};
use crate::stdio;

const UNKNOWN: &str = "?";
const FLAGS: [&str; 9] = ["load", "resume", "list", "fork", "close", "image", "audio", "embed", "steer"];

fn flags(can: &Capabilities) -> [String; 9] {
    let all =
        [can.load, can.resume, can.list, can.fork, can.close, can.image, can.audio, can.embedded_context, can.steering];
    all.map(|flag| flag.map_or(UNKNOWN, |has| if has { "yes" } else { "no" }).into())
}

fn list(items: Option<&[impl ToString]>, between: &str) -> String {
    match items {
        None => UNKNOWN.into(),
        Some([]) => "none".into(),
        Some(items) => items.iter().map(ToString::to_string).collect::<Vec<_>>().join(between),
    }
}

fn text(text: &Option<String>) -> String {
    text.clone().unwrap_or(UNKNOWN.into())
}

/// The columns that are a word each.
fn short(row: &AgentRow) -> Vec<(&'static str, String)> {
    let can = &row.capabilities;
    let lead =
        [("agent", row.id.clone()), ("version", text(&can.version)), ("ACP", list(can.protocols.as_deref(), ","))];
    lead.into_iter().chain(FLAGS.into_iter().zip(flags(can))).chain([("MCP", list(can.mcp.as_deref(), ","))]).collect()
}

fn long(row: &AgentRow) -> Vec<(&'static str, String)> {
    let can = &row.capabilities;
    vec![
        ("agent", row.id.clone()),
        ("model choice", text(&can.model_choice)),
        ("model vendors", list(Some(&can.model_vendors[..]).filter(|vendors| !vendors.is_empty()), ", ")),
        ("instructions", text(&can.instructions)),
        ("instruction file", text(&can.instruction_file)),
        ("sign-in methods", list(can.sign_in_methods.as_deref(), "; ")),
        ("signing in by hand", text(&can.sign_in)),
    ]
}

fn command(row: &AgentRow) -> String {
    shlex::try_join(row.command.iter().map(String::as_str)).unwrap_or_default()
}

fn state(row: &AgentRow) -> &'static str {
    match row.availability {
        Availability::Installed if row.remote => "remote",
        Availability::Installed => "installed",
        Availability::NeedsAdapter => "needs its ACP adapter",
        Availability::Missing => "not installed",
    }
}

/// The matrix of the agents that are installed, and how to get the others.
pub fn print(rows: &[AgentRow]) -> Result<()> {
    let installed = || rows.iter().filter(|row| row.installed);
    if let Some(first) = installed().next() {
        let header: Vec<_> = short(first).iter().map(|(name, _)| name.to_uppercase()).collect();
        let header: [&str; 13] = std::array::from_fn(|at| header[at].as_str());
        let cells = |row| <[_; 13]>::try_from(short(row).into_iter().map(|(_, cell)| cell).collect::<Vec<_>>()).ok();
        table(header, installed().filter_map(cells).collect(), "")?;
        stdio::out(format!("\n{}\n", inert(&findings(installed()).join("\n"))))?;
    }
    let line = |row: &AgentRow| {
        [
            row.id.clone(),
            row.name.clone(),
            state(row).into(),
            row.install.clone().unwrap_or(format!("from its maker; it runs as `{}`", command(row))),
        ]
    };
    let missing: Vec<_> = rows.iter().filter(|row| !row.installed).map(line).collect();
    if !missing.is_empty() {
        stdio::out(if missing.len() < rows.len() { "\n" } else { "" })?;
        table(["AGENT", "NAME", "STATE", "TO GET IT"], missing, "")?;
    }
    super::tell(
        "\n`segue agents show NAME` tells more, `probe` asks the agents afresh, and `install NAME` downloads one.",
    );
    Ok(())
}

pub fn print_one(row: &AgentRow) -> Result<()> {
    let can = &row.capabilities;
    let probed = can
        .probed
        .as_ref()
        .map_or("never".into(), |day| format!("{day}{}", if can.live { "" } else { ", as shipped with Segue" }));
    let lead =
        [("name", row.name.clone()), ("state", state(row).into()), ("command", command(row)), ("probed", probed)];
    let facts = lead
        .into_iter()
        .chain(row.like.clone().map(|like| ("like", like)))
        .chain(short(row).into_iter().skip(1))
        .chain(long(row).into_iter().skip(1));
    stdio::out(facts.map(|(name, value)| format!("{name:20}{}\n", inert(&value))).collect::<String>())
}

pub fn page(rows: &[AgentRow]) -> String {
    let table = |cells: fn(&AgentRow) -> Vec<(&'static str, String)>| {
        let line = |cells: Vec<String>| {
            format!(
                "| {} |\n",
                inert(&cells.iter().map(|cell| cell.replace('|', "\\|")).collect::<Vec<_>>().join(" | "))
            )
        };
        let names: Vec<_> =
            rows.first().map(cells).unwrap_or_default().into_iter().map(|(name, _)| name.to_owned()).collect();
        let body = rows.iter().map(|row| line(cells(row).into_iter().map(|(_, cell)| cell).collect()));
        line(names.clone()) + &line(vec!["---".into(); names.len()]) + &body.collect::<String>()
    };
    let found: String = findings(rows.iter()).iter().map(|finding| format!("- {finding}\n")).collect();
    let day = rows.iter().filter_map(|row| row.capabilities.probed.clone()).max();
    format!(
        "# Agents\n\n<!-- Generated by `segue agents --markdown`. -->\n\n\
         What each agent said of itself on {}, less what it advertises and does not deliver. `?` means not probed, which is\n\
         not a no. `segue agents probe` asks the agents on your machine, and every turn refreshes the answers.\n\n\
         {}\n`embed` is embedded context: a file's text within a prompt. `steer` is taking a message mid-turn.\n\n\
         ## Findings\n\n{found}\n## Models, instructions and signing in\n\n{}",
        text(&day),
        table(short),
        table(long),
    )
}
