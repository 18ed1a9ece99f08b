//! One open session: the editor's calls on it, and the task that serves them beside the thread's events.

use std::future::pending;
use std::sync::Arc;

use segue_acp::{Peer, RequestId, RpcError, Version, code};
use segue_client::{Client, Events, Lines};
use segue_model::transcript::Fold;
use segue_model::{
    Accepted, Cancelled, Command, ErrorKind, EventQuery, HOME_STREAM, Header, Prompt, Request, Settings, Target,
    ThreadInfo,
};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::asks::Asked;
use crate::lower::Lowering;
use crate::{Call, Frames, Incoming, Reply, invalid, refusal, response, threads};

/// Those that need an open session.
pub const METHODS: [&str; 6] = [
    "session/prompt",
    "_session/steering",
    "session/cancel",
    "session/set_config_option",
    "session/set_mode",
    "session/set_model",
];

/// A prompt of this editor's.
pub struct Sent {
    /// Absent once it is answered, which in version 1 is when its turn ends.
    pub request: Option<RequestId>,
    pub accepted: Accepted,
    pub is_in_log: bool,
}

pub struct Session {
    pub id: Arc<str>,
    pub client: Client,
    pub peer: Peer,
    out: mpsc::Sender<Frames>,
    /// Frames that have not gone out.
    pub buffer: String,
    /// The flags that a thread does not keep, and those with what the editor has added.
    flags: Prompt,
    pub usual: Prompt,
    /// What the editor has chosen since its last prompt.
    pub chosen: Prompt,
    /// The settings of the next turn, and the options as the editor last heard them.
    pub settings: Settings,
    pub options: Vec<Value>,
    pub options_are_stale: bool,
    /// The editor's directories, each with its real path.
    pub roots: Vec<(std::path::PathBuf, std::path::PathBuf)>,

    events: Option<Events>,
    files: Option<Lines>,
    pub cursor: u64,
    pub lowering: Lowering,
    pub fold: Fold,
    pub running: Option<u32>,
    pub asks: Vec<Asked>,
    pub sent: Vec<Sent>,
    /// Requests to close or delete it, which wait for the work to end.
    closing: Vec<Call>,
    is_open: bool,
}

impl Session {
    pub fn new(id: &str, client: Client, peer: Peer, flags: &Prompt, out: mpsc::Sender<Frames>) -> Self {
        let Prompt { meta, wait_for_reset, on_ask, timeout_ms, trust, env, .. } = flags.clone();
        let flags = Prompt {
            target: Target::Named(id.into()),
            meta,
            wait_for_reset,
            on_ask,
            timeout_ms,
            trust,
            env,
            ..Prompt::default()
        };
        let (buffer, usual, chosen, settings, options, roots, fold, asks, sent) = Default::default();
        Self {
            id: id.into(),
            client,
            peer,
            out,
            buffer,
            flags,
            usual,
            chosen,
            settings,
            options,
            roots,
            fold,
            asks,
            sent,
            options_are_stale: false,
            events: None,
            files: None,
            cursor: 0,
            lowering: Lowering::new(peer.version),
            running: None,
            closing: vec![],
            is_open: false,
        }
    }

    /// Fails when its device has been removed.
    pub async fn serve(mut self, mut calls: mpsc::Receiver<Incoming>) -> segue_model::Result<()> {
        loop {
            tokio::select! {
                biased;
                incoming = calls.recv() => match incoming {
                    Some(Incoming::Call(call)) => self.call(call).await,
                    Some(Incoming::Answer(id, result)) => self.answered(&id, result).await,
                    None => return Ok(()),
                },
                lines = async { if let Some(events) = &mut self.events { events.next().await } else { pending().await } } => match lines {
                    Ok(lines) => self.show(&lines.unwrap_or_default(), None),
                    Err(error) if error.kind == ErrorKind::Unauthorized => return Err(error),
                    Err(error) => self.lose_track(refusal(error)),
                },
                // After the events, which tell a daemon that was stopped from one to start again.
                requests = async { if let Some(files) = &mut self.files { files.next().await } else { pending().await } } => match requests {
                    Some(Ok(requests)) => self.refer(&requests).await,
                    _ => self.files = None,
                },
            }
            self.flush().await;
            if self.running.is_some() {
                self.offer_files().await;
            }
            if self.running.is_none() && self.sent.is_empty() {
                for call in std::mem::take(&mut self.closing) {
                    self.close(call).await;
                }
            }
            if !self.is_open {
                (self.events, self.files) = (None, None);
                if calls.is_empty() {
                    return Ok(());
                }
            } else if std::mem::take(&mut self.options_are_stale) {
                self.tell_options().await;
                self.flush().await;
            }
        }
    }

    async fn close(&mut self, call: Call) {
        let reply = match call.method.as_str() {
            "session/delete" => threads::change(self.client.twin(), self.usual.env.clone(), &call).await,
            _ => Ok(json!({})),
        };
        if reply.is_ok() {
            self.is_open = false;
            self.withdraw_asks();
            self.flush().await;
        }
        let _ = self.out.send(call.answer(reply)).await;
    }

    pub async fn flush(&mut self) {
        if !self.buffer.is_empty() {
            let _ =
                self.out.send(Frames { session: Some(self.id.clone()), lines: std::mem::take(&mut self.buffer) }).await;
        }
    }

    pub fn send(&mut self, frame: String) {
        self.buffer.extend([&frame, "\n"]);
    }

    pub fn update(&mut self, update: impl std::fmt::Display) {
        use std::fmt::Write;
        // A thread's id needs no escapes.
        let _ = writeln!(
            self.buffer,
            r#"{{"jsonrpc":"2.0","method":"session/update","params":{{"sessionId":"{}","update":{update}}}}}"#,
            self.id
        );
    }

    async fn call(&mut self, call: Call) {
        let text = |name: &str| call.params[name].as_str().unwrap_or_default();
        let reply = match call.method.as_str() {
            "session/new" | "session/fork" | "session/load" | "session/resume" => self.open(&call).await.map(Some),
            "session/close" | "session/delete" if !self.is_open => return self.close(call).await,
            _ if !self.is_open => Err(crate::not_open(&call)),
            "session/prompt" | "_session/steering" => self.prompt(&call).await,
            "session/set_config_option" => self
                .choose(text("configId"), text("value"))
                .await
                .map(|()| Some(json!({"configOptions": self.options}))),
            "session/set_mode" => self.choose("mode", text("modeId")).await.map(|()| Some(json!({}))),
            "session/set_model" => self.choose("model", text("modelId")).await.map(|()| Some(json!({}))),
            "session/cancel" => self.cancel(None).await.map(|()| Some(json!({}))).map_err(refusal),
            "$/cancel_request" => {
                let meant = self.sent.iter().find(|sent| sent.request.as_ref() == Some(&call.params["requestId"]));
                if let Some(turn) = meant.filter(|_| self.peer.version == Version::V1).map(|sent| sent.accepted.turn) {
                    let _ = self.cancel(Some(turn)).await;
                }
                Ok(None)
            }
            "session/close" | "session/delete" => match self.cancel(None).await {
                Ok(()) => return self.closing.push(call),
                // A device that may only view has no work to wait for.
                Err(error) if error.kind == ErrorKind::Forbidden => return self.close(call).await,
                Err(error) => Err(refusal(error)),
            },
            _ => Err(RpcError::new(code::METHOD_NOT_FOUND, "Method not found")),
        };
        if let Some(reply) = reply.transpose() {
            // An editor must have a new session's id before any update that bears it.
            if call.route.as_ref() == Some(&self.id) {
                self.flush().await;
            }
            let _ = self.out.send(call.answer(reply)).await;
        }
    }

    async fn cancel(&mut self, turn: Option<u32>) -> segue_model::Result<()> {
        match self.client.command::<Cancelled>(Command::Cancel { thread: self.id.to_string(), turn }).await {
            // One that was removed has no work.
            Err(error) if error.kind != ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    async fn open(&mut self, call: &Call) -> Reply {
        let (is_new, from) = (call.route.as_ref() != Some(&self.id), &call.params["replayFrom"]);
        if !from.is_null() && from["type"] != "start" {
            return Err(invalid("a replay can begin only at the start"));
        }
        let mut opened = threads::as_opened(self.flags.clone(), &call.params)?;
        let now = self.client.cursor().await.map_err(refusal)?;
        let thread = threads::find(&mut self.client, &call.params).await?;
        let dirs = opened.add_dirs.iter().chain([&opened.cwd]);
        self.roots = dirs.map(|dir| (dir.clone(), dir.canonicalize().unwrap_or(dir.clone()))).collect();
        let chosen = Prompt {
            add_dirs: std::mem::take(&mut opened.add_dirs),
            system: opened.system.take(),
            ..Prompt::default()
        };
        self.chosen = if call.method == "session/new" { Prompt::default() } else { chosen };
        (self.usual, self.settings) = (opened, thread.settings.clone());
        let replays = call.method == "session/load" || !from.is_null();
        self.catch_up(&thread, now, replays).await.map_err(refusal)?;
        self.is_open = true;
        if self.peer.version == Version::V2 && !is_new {
            replays.then(|| self.update(json!({"sessionUpdate": "replay_complete"})));
            self.tell_state();
        }
        self.put_asks();
        self.attend().await;
        // What keeps its agent from starting is told when it is prompted.
        let _ = self.warm().await;
        self.options = self.list_options().await.map_err(refusal)?;
        let mut reply = json!({"configOptions": self.options});
        if is_new {
            reply["sessionId"] = thread.id.into();
        }
        Ok(reply)
    }

    /// Reads what is to be replayed, or else what is needed to go on in the middle of a turn.
    async fn catch_up(&mut self, thread: &ThreadInfo, now: u64, replays: bool) -> segue_model::Result<()> {
        let after = match thread.running {
            _ if replays => 0,
            Some(turn) => self.client.turn(thread, turn).await?.first - 1,
            None => now,
        };
        let after = self.sent.iter().map(|sent| sent.accepted.after).fold(after, u64::min);
        self.withdraw_asks();
        (self.events, self.running, self.lowering) = (None, None, Lowering::new(self.peer.version));
        let mut past = self.client.twin().events(EventQuery::of(&*self.id, after, false));
        while let Some(lines) = past.next().await? {
            self.show(&lines, Some((thread, replays)));
            self.flush().await;
        }
        self.cursor = self.cursor.max(now);
        Ok(())
    }

    /// Follows the thread, unless it does already.
    async fn attend(&mut self) {
        let wake = Command::Wake { thread: self.id.to_string(), turn: None, env: self.usual.env.clone() };
        // The home's stream tells when an agent has shown other models.
        let query = EventQuery::of(format!("{},{HOME_STREAM}", self.id), self.cursor, true);
        self.events.get_or_insert_with(|| self.client.twin().events(query).on_reconnect(wake));
        self.offer_files().await;
    }

    async fn offer_files(&mut self) {
        let offer =
            segue_model::FileOffer { thread: self.id.to_string(), read: self.peer.reads, write: self.peer.writes };
        if self.files.is_none() && (offer.read || offer.write) {
            match self.client.twin().offer_files(&offer).await {
                // A device that may only view is not asked again.
                Err(error) if error.kind == ErrorKind::Forbidden => {
                    (self.peer.reads, self.peer.writes) = (false, false)
                }
                offered => self.files = offered.ok(),
            }
        }
    }

    /// The daemon was stopped, or the thread removed. The next prompt follows it again.
    fn lose_track(&mut self, error: RpcError) {
        for request in std::mem::take(&mut self.sent).into_iter().filter_map(|sent| sent.request) {
            self.buffer += &response(&request, Err(error.clone()));
        }
        self.withdraw_asks();
        if self.running.take().is_some() {
            self.state(json!({"state": "idle", "stopReason": "error", "error": error}));
        }
        (self.events, self.files) = (None, None);
    }

    /// The next prompt, with no content.
    pub fn next(&self) -> Prompt {
        let Prompt { agent, allow, choices, add_dirs, system, .. } = self.chosen.clone();
        Prompt { agent, allow, choices, add_dirs, system, ..self.usual.clone() }
    }

    async fn prompt(&mut self, call: &Call) -> Result<Option<Value>, RpcError> {
        let content = call.params["prompt"]
            .as_array()
            .filter(|blocks| blocks.iter().all(|block| block["type"].is_string()))
            .cloned()
            .ok_or_else(|| invalid("`prompt` is not a list of content blocks"))?;
        let only_steers = call.method == "_session/steering";
        let is_busy = self.running.is_some() || !self.sent.is_empty();
        if only_steers && !is_busy && call.params["_meta"]["steering"]["idleBehavior"] == "promptRequired" {
            return Ok(Some(json!({"outcome": "promptRequired"})));
        }
        // A running turn cannot take another agent, so after a choice the message waits for its own.
        let steer = only_steers || self.peer.version == Version::V2 && self.chosen == Prompt::default();
        let mut prompt = Prompt { content, steer, ..if only_steers { self.usual.clone() } else { self.next() } };
        prompt.meta.extend(call.params["_meta"].as_object().filter(|_| !only_steers).cloned().unwrap_or_default());
        // Were the thread removed, the prompt would make another, with this id as its name.
        threads::find(&mut self.client, &call.params).await?;
        self.attend().await;
        let command = Command::Prompt(prompt.into());
        let accepted: Accepted = match (&call.params["idempotencyKey"], self.peer.version) {
            (Value::Null, _) | (_, Version::V1) => self.client.command(command).await,
            (Value::String(key), _) if (1..=255).contains(&key.chars().count()) => {
                let id = format!("{}-{:016x}", self.id, twox_hash::XxHash3_64::oneshot(key.as_bytes()));
                self.client.request(&Request { id, command }).await
            }
            _ => return Err(invalid("`idempotencyKey` has 1 to 255 characters")),
        }
        .map_err(refusal)?;
        if !only_steers {
            self.chosen = Prompt::default();
        }
        if accepted.after < self.cursor
            && self.peer.version == Version::V2
            && let Some(seq) = self.place_of(&accepted).await?
        {
            return Ok(Some(json!({"messageId": crate::following::message_id(seq)})));
        }
        let joins =
            self.running == Some(accepted.turn) || self.sent.iter().any(|sent| sent.accepted.turn == accepted.turn);
        self.sent.push(Sent { request: call.id.clone().filter(|_| !only_steers), accepted, is_in_log: false });
        Ok(only_steers.then(|| json!({"outcome": if joins { "injected" } else { "startedNewTurn" }})))
    }

    /// The `seq` of a message that was sent before, if that has been read already.
    async fn place_of(&mut self, accepted: &Accepted) -> Result<Option<u64>, RpcError> {
        let lines = self
            .client
            .twin()
            .events(EventQuery::of(&*self.id, accepted.after, false))
            .next()
            .await
            .map_err(refusal)?;
        let lines = lines.unwrap_or_default();
        let first = lines
            .split(|byte| *byte == b'\n')
            .filter_map(Header::peek)
            .find(|header| matches!(header.kind, "prompt" | "steered") && header.turn == Some(accepted.turn));
        Ok(first.map(|header| header.seq).filter(|seq| *seq <= self.cursor))
    }
}
