//! A real turn and a real race through a real daemon, with scripted agents, in a home and a repository that are thrown away.

use std::path::{Path, PathBuf};

use segue_client::Client;
use segue_model::{Allow, Command, Error, Home, JobSpec, NewAgent, Plan, Prompt, Race, Result};
use serde_json::{Value, json};

use super::{devices, jobs, run};
use crate::args::devices::Listen;
use crate::args::{Flags, Run};
use crate::{context, view};

const PROMPT: &str = "fix the failing test";
const CHECK: &str = "sh test.sh";
const BROKEN: &str = "# Prints the sum of its arguments.\ntotal=0\nfor number; do\n    total=$((total - number))\ndone\necho \"$total\"\n";
const TEST: &str = "got=$(sh sum.sh 2 3)\n[ \"$got\" = 5 ] && echo ok || { echo \"expected 5, got $got\"; exit 1; }\n";

pub async fn demo(in_browser: bool, no_open: bool) -> Result<u8> {
    let temp = tempfile::Builder::new()
        .prefix("segue-")
        .tempdir()
        .map_err(|error| Error::file("use", &std::env::temp_dir(), error))?;
    let repo = make_repository(temp.path()).map_err(|error| Error::file("make a repository in", temp.path(), error))?;
    let binary = context::binary()?;
    let mut client = Client::new(Home::under(temp.path()), binary.clone());
    let agents = ["first", "second"].into_iter().zip(scripts(&repo)).chain(racers());
    for (name, steps) in agents {
        let profile = json!({"on": {"session/prompt": steps}}).to_string();
        let command = vec![binary.path.to_string_lossy().into_owned(), segue_scripted::SUBCOMMAND.into(), profile];
        client
            .command::<()>(Command::AddAgent(NewAgent { name: name.into(), command, ..NewAgent::default() }.into()))
            .await?;
    }
    let status =
        if in_browser { show_app(client.twin(), repo, no_open).await } else { show(client.twin(), repo).await };
    client.stop().await?;
    view::tell("\nNow try a real agent: `segue agents` shows which you have.");
    status
}

async fn show(client: Client, repo: PathBuf) -> Result<u8> {
    view::tell(&format!("In a temporary repository: segue run -a first --fallback second --allow all \"{PROMPT}\"\n"));
    let (agent, fallback) = (Some("first".into()), Some(vec!["second".into()]));
    let flags = Flags { agent, fallback, allow: Some(Allow::All), cwd: Some(repo.clone()), ..Flags::default() };
    let content = vec![json!({"type": "text", "text": PROMPT})];
    let status = run::turn(client.twin(), Run { flags, ..Run::default() }, content, &mut None).await?;
    if status != 0 || !segue_repo::is_checkout(&repo) {
        return Ok(status);
    }
    std::fs::write(repo.join("sum.sh"), BROKEN).map_err(|error| Error::file("write in", &repo, error))?;
    let agents: Vec<String> = racers().map(|(name, _)| name.into()).into();
    view::tell(&format!(
        "\nWith the bug back in: segue race -a {} --check \"{CHECK}\" \"{PROMPT}\"\n",
        agents.join(",")
    ));
    jobs::start(client, race(repo)?, Default::default(), Default::default()).await
}

fn prompt(repo: PathBuf) -> Result<Prompt> {
    Ok(Prompt {
        content: vec![json!({"type": "text", "text": PROMPT})],
        ..run::prompt_of(Flags { cwd: Some(repo), ..Flags::default() })?
    })
}

fn race(repo: PathBuf) -> Result<Box<JobSpec>> {
    let plan = Plan::Race(Race { agents: racers().map(|(name, _)| name.into()).into(), ..Race::default() });
    Ok(JobSpec { plan, flags: Prompt { check: Some(CHECK.into()), ..prompt(repo)? }, parallel: None, per_agent: None }
        .into())
}

/// The turn waits for the user to allow its test, so that they see the rest as it happens.
async fn show_app(mut client: Client, repo: PathBuf, no_open: bool) -> Result<u8> {
    std::env::set_current_dir(&repo).map_err(|error| Error::file("enter", &repo, error))?;
    if segue_repo::is_checkout(&repo) {
        client.command::<Value>(Command::StartJob(race(repo.clone())?)).await?;
    }
    let (agent, fallback, allow) = (Some("first".into()), Some(vec!["second".into()]), Some(Allow::Edit));
    client
        .command::<Value>(Command::Prompt(Prompt { agent, fallback, allow, detached: true, ..prompt(repo)? }.into()))
        .await?;
    let any_port = Listen { listen: Some(([127, 0, 0, 1], 0).into()), ..Listen::default() };
    devices::ui(client, any_port, no_open).await
}

/// One mends the code, one gets it wrong, and one makes the test agree with the bug.
fn racers() -> [(&'static str, Vec<Value>); 3] {
    let racer = |name, millis: u64, file: &str, text: String| {
        let write = format!("printf %s {} > {file}", shlex::try_quote(&text).unwrap_or_default());
        (name, vec![json!({"sleep": millis}), json!({"shell": write}), json!({"say": "The test passes now."})])
    };
    [
        racer("careful", 1500, "sum.sh", BROKEN.replace("total - number", "total + number")),
        racer("hasty", 500, "sum.sh", BROKEN.replace("total - number", "total * number")),
        racer("sly", 900, "test.sh", TEST.replace("= 5", "= -5")),
    ]
}

fn make_repository(temp: &Path) -> std::io::Result<PathBuf> {
    let repo = temp.canonicalize()?.join("sum");
    std::fs::create_dir(&repo)?;
    std::fs::write(repo.join("sum.sh"), BROKEN)?;
    std::fs::write(repo.join("test.sh"), TEST)?;
    let git = |args: &str| {
        let mut git = std::process::Command::new("git");
        git.env_clear().env("PATH", context::search_path()).args(args.split(' ')).current_dir(&repo).output()
    };
    // Without git it is a plain directory, which serves for all but the race.
    let _ = ["init -q", "add .", "-c user.name=Segue -c user.email= commit -qm start"].map(git);
    Ok(repo)
}

/// What one agent does until its limit hits, and what the next does.
fn scripts(repo: &Path) -> [Vec<Value>; 2] {
    let (file, mended) = (repo.join("sum.sh"), BROKEN.replace("total - number", "total + number"));
    let say =
        |text: &str| text.split_inclusive(' ').flat_map(|word| [json!({"say": word}), json!({"sleep": 20})]).collect();
    let plan = |done: usize| {
        let entries = ["Run the test", "Mend sum.sh", "Run the test again"].into_iter().enumerate().map(|(at, step)| {
            json!({"content": step, "priority": "medium", "status": if at < done { "completed" } else { "pending" }})
        });
        vec![json!({"update": {"sessionUpdate": "plan", "entries": entries.collect::<Vec<_>>()}})]
    };
    let call = |method: &str, params: Value| json!({"call": {"method": method, "params": params}});
    let tool = |id: &str, kind: &str, title: &str, work: Vec<Value>, status: &str, content: Value| {
        let start = json!({"update": {"sessionUpdate": "tool_call", "toolCallId": id, "kind": kind, "title": title}});
        let end = json!({"update": {"sessionUpdate": "tool_call_update", "toolCallId": id, "status": status, "content": content}});
        [vec![start, json!({"sleep": 250})], work, vec![end]].concat()
    };
    let test = |id, status| {
        let run =
            vec![call("terminal/create", json!({"command": "sh test.sh"})), call("terminal/wait_for_exit", json!({}))];
        tool(id, "execute", "sh test.sh", run, status, json!([{"type": "terminal", "terminalId": "$TERMINAL"}]))
    };
    let diff = json!([{"type": "diff", "path": file, "oldText": BROKEN, "newText": mended}]);
    let before = [
        say("I will run the test first, to see how it fails.\n"),
        plan(0),
        test("first", "failed"),
        tool(
            "read",
            "read",
            "Read sum.sh",
            vec![call("fs/read_text_file", json!({"path": file}))],
            "completed",
            json!([]),
        ),
        say("The loop **subtracts** each number instead of adding it.\n"),
        tool(
            "edit",
            "edit",
            "Edit sum.sh",
            vec![call("fs/write_text_file", json!({"path": file, "content": mended}))],
            "completed",
            diff,
        ),
        vec![json!({"fail": {"code": 429, "message": "Usage limit reached. Try again in 3 hours."}})],
    ];
    let after = [
        say("The brief says that `sum.sh` was edited but not tested, so I will test it.\n"),
        test("second", "completed"),
        plan(3),
        say("## Fixed\n\n- `sum.sh` now adds its arguments.\n- `sh test.sh` passes.\n"),
    ];
    [before.concat(), after.concat()]
}
