//! What Segue's own MCP server asks of the daemon: a yes, the servers behind its gateway, and part of a thread.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use segue_model::{
    Action, Allow, Ask, Caller, Command, Consultation, Consulted, Effect, Environment, Error, Event, Header, Passage,
    Record, Result, Server, Servers, Settings, ThreadInfo,
};
use serde_json::{Value, json};

use crate::actor::Task;
use crate::machine::Consulting;
use crate::policies::{self, Files};
use crate::{Hub, Peer, settings};

const PASSAGE_BYTES: usize = 24 << 10;
/// All of what a person is to approve must be on the card.
const MAX_SHOWN_BYTES: usize = 8 << 10;
const MAX_CACHED_BYTES: usize = 8 << 20;
const CACHE_LIFE: Duration = Duration::from_secs(24 * 3600);
const USUAL_TIMEOUT: u64 = 120_000;

fn question(title: String, description: String, yes: &str, no: &str) -> Result<Ask> {
    if description.trim().is_empty() || description.len() > MAX_SHOWN_BYTES {
        return Err(Error::usage(format!("what is put to the user has 1 byte to {} KiB", MAX_SHOWN_BYTES >> 10)));
    }
    let description = Some(description).filter(|text| *text != title);
    Ok(Ask { title, description, action: Action::Question, ..Ask::yes_or_no(yes, no) })
}

/// The ask for a command that changes the configuration. No rule answers it.
pub fn ask_to_configure(command: &Command) -> Option<Result<Ask>> {
    let (title, details) = match command {
        Command::SetConfig { key, value: Some(value) } => (format!("set {key}"), format!("{key} = {value}")),
        Command::SetConfig { key, .. } => (format!("unset {key}"), key.clone()),
        Command::AddAgent(agent) => {
            let mut fields = serde_json::from_value::<serde_json::Map<_, _>>(json!(agent)).unwrap_or_default();
            fields.retain(|_, value| ![json!(null), json!([]), json!({})].contains(value));
            (
                format!("add the agent {}", agent.name),
                fields.iter().map(|(key, value)| format!("{key} = {value}\n")).collect(),
            )
        }
        Command::RemoveAgent { name } => (format!("remove the agent {name}"), name.clone()),
        _ => return None,
    };
    Some(question(
        format!("Change Segue's configuration: {}", segue_model::title_of(&title)),
        details,
        "Allow",
        "Reject",
    ))
}

impl Hub {
    pub(crate) async fn consult(
        self: &Arc<Self>,
        id: &str,
        cwd: &Path,
        about: Consultation,
        peer: &Peer,
    ) -> Result<Consulted> {
        let ask = match about {
            Consultation::Tool { tool, arguments } => segue_agents::ask_for_tool(tool, &arguments),
            Consultation::Question { question: text } => Ask {
                form: Some(
                    json!({"type": "object", "properties": {"answer": {"type": "string"}}, "required": ["answer"]}),
                ),
                ..question(segue_model::title_of(&text), text, "Answer", "Decline")?
            },
        };
        match self.reach(peer, cwd)?.1 {
            Some(thread) => self.put_to_user(id, &thread.id, ask).await,
            None if ask.is_question() => {
                Err(Error::usage("only an agent that Segue runs can ask through it; ask the user yourself"))
            }
            // Another client asks its user by itself, so only what a rule holds back is refused.
            None => {
                let (cwd, nothing) = (settings::directory(cwd)?, Environment::default());
                let settings =
                    Settings { allow: Allow::All, root: segue_repo::locate(&cwd).root, cwd, ..Settings::default() };
                let rules = policies::rules(&self.config_in(&settings.root)?.0, &settings, &[]);
                let verdict = policies::policy(rules, &settings, &nothing, None).judge(&ask, &Files::of(&settings));
                Ok(Consulted { allowed: verdict.effect() == Effect::Allow, said: verdict.rule() })
            }
        }
    }

    /// Passes the thread's gate and waits for the answer. A repeat of the command waits for the same ask.
    pub(crate) async fn put_to_user(self: &Arc<Self>, id: &str, thread: &str, ask: Ask) -> Result<Consulted> {
        let (wanted, after) =
            match serde_json::from_str(&self.tell(thread, format!("{id}\nask"), Task::Consult(ask.into())).await?)? {
                Consulting::Decided(consulted) => return Ok(consulted),
                Consulting::Waiting { ask, after } => (ask, after),
            };
        self.await_answer(thread, &wanted, after).await
    }

    /// Reads an ask's answer from the log, where it lies after this cursor.
    pub async fn await_answer(&self, thread: &str, ask: &str, after: u64) -> Result<Consulted> {
        let answer = |_: Option<u32>, event| match event {
            Event::AskClosed { id, option, said, .. } if id == ask => Some(Consulted {
                allowed: option.is_some_and(|option| option.kind.allows()),
                said: said.unwrap_or("it was withdrawn".into()),
            }),
            _ => None,
        };
        self.await_event(thread, after, "ask_closed", answer).await
    }

    /// The first event of a kind from which something is picked.
    pub(crate) async fn await_event<T>(
        &self,
        thread: &str,
        after: u64,
        kind: &str,
        pick: impl Fn(Option<u32>, Event) -> Option<T>,
    ) -> Result<T> {
        let mut follower = self.store.follow_unseen(thread, after);
        loop {
            let page = follower.next().await?;
            for line in page.lines.split(|byte| *byte == b'\n') {
                if Header::peek(line).is_some_and(|header| header.kind == kind)
                    && let Record { turn, event, .. } = serde_json::from_slice(line)?
                    && let Some(picked) = pick(turn, event)
                {
                    return Ok(picked);
                }
            }
        }
    }

    /// `listed` is what one of them has just said that its tools are.
    pub(crate) async fn servers(
        self: &Arc<Self>,
        id: String,
        caller: Caller,
        listed: Option<(String, Vec<Value>)>,
        peer: &Peer,
    ) -> Result<Servers> {
        let (project, thread) = self.reach(peer, &caller.cwd)?;
        let (mut env, settings) = match thread {
            // An agent may start its MCP servers with next to no environment.
            Some(ThreadInfo { id: thread, settings, .. }) => {
                (serde_json::from_str(&self.tell(&thread, id, Task::Environment).await?)?, settings)
            }
            None => {
                let cwd = settings::directory(&caller.cwd)?;
                (caller.env, Settings { root: segue_repo::locate(&cwd).root, cwd, ..Settings::default() })
            }
        };
        let env: &mut Environment = &mut env;
        let (all, mut servers) =
            (settings::mcp_servers(&self.config_for(&settings)?.0, &settings, env)?, std::collections::BTreeMap::new());
        env.0.retain(|name, _| ![Environment::UMASK, Environment::MCP_SERVERS].contains(&name.as_str()));
        for (name, server) in all.into_iter().filter(|(_, server)| server.disabled != Some(true)) {
            let spec = server.resolve(&name, env).map_err(|error| error.message);
            let cache = self.tool_cache(&project, &spec);
            if let Some((_, tools)) = listed.as_ref().filter(|(lister, _)| *lister == name) {
                keep(&cache, &serde_json::to_vec(tools)?).map_err(|error| Error::file("write", &cache, error))?;
            }
            let is_fresh = cache
                .metadata()
                .and_then(|file| file.modified())
                .is_ok_and(|time| time.elapsed().is_ok_and(|age| age < CACHE_LIFE));
            let tools = is_fresh.then(|| serde_json::from_slice(&std::fs::read(&cache).ok()?).ok()).flatten();
            let timeout_ms = server.call_timeout.map_or(USUAL_TIMEOUT, |timeout| timeout.0);
            servers.insert(name, Server { spec, gateway: server.gateway == Some(true), timeout_ms, tools });
        }
        Ok(Servers { cwd: settings.cwd, env: env.clone(), servers })
    }

    /// An agent's process writes it, so each project has its own.
    fn tool_cache(&self, project: &Path, spec: &Result<Value, String>) -> PathBuf {
        self.home.data_dir().join("tools").join(segue_agents::digest(&format!("{project:?}{spec:?}")))
    }

    pub(crate) fn passage(
        &self,
        cwd: &Path,
        name: Option<&str>,
        turn: Option<u32>,
        offset: usize,
        peer: &Peer,
    ) -> Result<Passage> {
        let (project, own) = self.reach(peer, cwd)?;
        let thread = match (name, own) {
            (Some(name), own) => self
                .named(name, Some(&project))?
                .filter(|thread| thread.project == project || own.is_some_and(|own| own.id == thread.id)),
            (None, own) => Some(own.ok_or_else(|| Error::usage("name the thread to read"))?),
        };
        let thread = thread
            .ok_or_else(|| Error::not_found(format!("this project has no thread `{}`", name.unwrap_or_default())))?;
        let first = turn.map(|turn| self.turn(&thread.id, turn)).transpose()?.map_or(0, |turn| turn.first);
        let (mut passage, mut passed) = (Passage::default(), 0);
        let read = self.transcribe(&thread, first, |text| {
            let unread = &text[text.ceil_char_boundary(offset.saturating_sub(passed))..];
            let taken = segue_model::head(unread, PASSAGE_BYTES - passage.text.len());
            passage.text += taken;
            passed += text.len();
            passage.next = (taken.len() < unread.len()).then(|| passed - unread.len() + taken.len());
            passage.next.map_or(Ok(()), |_| Err(Error::internal("the passage is full")))
        });
        if passage.next.is_some() { Ok(passage) } else { read.map(|()| passage) }
    }
}

fn keep(file: &Path, content: &[u8]) -> std::io::Result<()> {
    file.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    if content.len() <= MAX_CACHED_BYTES { std::fs::write(file, content) } else { Ok(()) }
}
