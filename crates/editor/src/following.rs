//! A thread's events as the editor is to see them: its messages, its states, and the end of each prompt.

use segue_acp::{Fields, RpcError, Version, code};
use segue_model::transcript::Entry;
use segue_model::{Ending, Event, Header, Outcome, Record, ThreadInfo, Topic};
use serde_json::{Value, json};

use crate::session::Session;
use crate::{response, with_hint};

/// Segue's own events that say something to a reader.
const NOTES: [&str; 8] = ["note", "switched", "decision", "undone", "redone", "rules_saved", "script_ended", "moving"];

pub fn message_id(seq: u64) -> String {
    format!("user-{seq}")
}

/// The stop reason, or the error of a turn that has none but a failure.
fn stop_reason(ending: &Ending) -> Result<&'static str, RpcError> {
    let code = match ending.outcome {
        Outcome::Done | Outcome::Adopted => return Ok("end_turn"),
        Outcome::Cancelled => return Ok("cancelled"),
        Outcome::Refused => return Ok("refusal"),
        Outcome::Truncated => return Ok("max_tokens"),
        Outcome::SignIn => code::SIGN_IN,
        _ => code::INTERNAL,
    };
    let said =
        ending.detail.as_ref().map_or(ending.outcome.to_string(), |detail| format!("{}: {detail}", ending.outcome));
    Err(RpcError { code, message: with_hint(said, ending.hint.clone()), data: json!({"outcome": ending.outcome}) })
}

impl Session {
    /// For what lies in the `past`, it is given the thread as it is now, and whether that is replayed.
    pub fn show(&mut self, lines: &[u8], past: Option<(&ThreadInfo, bool)>) {
        for line in lines.split(|byte| *byte == b'\n') {
            let Some(header) = Header::peek(line) else { continue };
            self.cursor = self.cursor.max(header.seq);
            let is_hidden = past.is_some_and(|(thread, replays)| {
                !replays || header.turn.is_some_and(|turn| thread.undone.contains(&turn))
            });
            let record = || serde_json::from_slice::<Record>(line).ok();
            match header.kind {
                "prompt" | "steered" | "turn_started" | "turn_ended" | "ask_opened" | "ask_closed" | "titled"
                | "renamed" => {
                    record().into_iter().for_each(|record| self.own_event(record, past.is_some(), is_hidden));
                }
                "agent_seen" => self.options_are_stale = true,
                _ if is_hidden && past.is_some_and(|(_, replays)| replays) => {}
                "notice" if self.peer.notices => self.agents_update(header.kind, line, is_hidden),
                kind if kind == "notice" || NOTES.contains(&kind) => {
                    for entry in
                        record().filter(|_| past.is_none()).map(|record| self.fold.apply(record)).unwrap_or_default()
                    {
                        match entry {
                            Entry::Note { topic, text } => {
                                self.notify(matches!(topic, Topic::Other | Topic::Files), &text)
                            }
                            Entry::Rejected { subject, rule } => {
                                self.notify(false, &format!("Not allowed: {subject} ({rule})"))
                            }
                            _ => {}
                        }
                    }
                }
                kind => self.agents_update(kind, line, is_hidden),
            }
        }
        if past.is_none() {
            self.put_asks();
        }
    }

    fn agents_update(&mut self, kind: &str, line: &[u8], is_hidden: bool) {
        let fields: Fields = serde_json::from_slice(line).unwrap_or_default();
        self.lowering.lower(kind, &fields).into_iter().filter(|_| !is_hidden).for_each(|update| self.update(update));
    }

    /// An editor that takes no notices gets a thought, so that the reply stays the agent's alone.
    pub fn notify(&mut self, is_mild: bool, text: &str) {
        self.update(match self.peer.notices {
            true => json!({"sessionUpdate": "notice", "severity": if is_mild { "info" } else { "warning" }, "title": text}),
            false => json!({"sessionUpdate": "agent_thought_chunk", "content": {"type": "text", "text": format!("Segue: {text}\n")}}),
        });
    }

    pub fn state(&mut self, mut fields: Value) {
        if self.peer.version == Version::V2 {
            fields["sessionUpdate"] = "state_update".into();
            self.update(fields);
        }
    }

    pub fn tell_state(&mut self) {
        let state = match self.running {
            None => "idle",
            Some(_) if self.asks.is_empty() => "running",
            Some(_) => "requires_action",
        };
        self.state(json!({"state": state}));
    }

    fn own_event(&mut self, Record { seq, turn, event, .. }: Record, is_past: bool, is_hidden: bool) {
        let before = (self.running, self.asks.is_empty());
        match event {
            Event::Prompt { content, .. } | Event::Steered { content } => {
                self.user_message(seq, turn, content, is_past, is_hidden)
            }
            Event::TurnStarted { settings, .. } => {
                self.options_are_stale |= !is_past && settings != self.settings;
                self.running = turn;
                self.lowering.begin_turn();
            }
            Event::TurnEnded(ending) => return self.end_turn(turn, &ending, is_past, is_hidden),
            Event::AskOpened { ask } => self.note_ask(*ask),
            Event::AskClosed { id, option, .. } => {
                self.close_ask(&id, option.is_some_and(|option| option.kind.allows()))
            }
            Event::Titled { title } | Event::Renamed { title: Some(title), .. } if !is_hidden => {
                self.update(json!({"sessionUpdate": "session_info_update", "title": title}));
            }
            _ => {}
        }
        if !is_past && self.running.is_some() && before != (self.running, self.asks.is_empty()) {
            self.tell_state();
        }
    }

    fn user_message(&mut self, seq: u64, turn: Option<u32>, content: Vec<Value>, is_past: bool, is_hidden: bool) {
        let (id, is_first) = (message_id(seq), self.peer.version == Version::V1);
        let own = self
            .sent
            .iter()
            .find(|sent| !sent.is_in_log && seq > sent.accepted.after && Some(sent.accepted.turn) == turn)
            .map(|sent| sent.accepted.clone());
        match (is_first, &own) {
            _ if is_hidden && own.is_none() => {}
            (true, Some(_)) if !is_past => {}
            (true, _) => content.into_iter().for_each(|block| {
                self.update(json!({"sessionUpdate": "user_message_chunk", "messageId": id, "content": block}))
            }),
            (false, _) => self.update(json!({"sessionUpdate": "user_message", "messageId": id, "content": content})),
        }
        // Several, if it was repeated under one key.
        for sent in self.sent.iter_mut().filter(|sent| Some(&sent.accepted) == own.as_ref()) {
            sent.is_in_log = true;
            if let Some(request) = sent.request.take_if(|_| !is_first) {
                self.buffer += &response(&request, Ok(json!({"messageId": id})));
            }
        }
    }

    fn end_turn(&mut self, turn: Option<u32>, ending: &Ending, is_past: bool, is_hidden: bool) {
        let (reason, has_run) = (stop_reason(ending), self.running.take_if(|running| Some(*running) == turn).is_some());
        if has_run {
            self.lowering
                .end_turn(ending.outcome)
                .into_iter()
                .filter(|_| !is_hidden)
                .for_each(|update| self.update(update));
        }
        let mut fields = json!({});
        ending.meta.iter().filter(|meta| meta.is_object()).for_each(|meta| fields["_meta"] = meta.clone());
        fields["stopReason"] = (*reason.as_ref().unwrap_or(&"error")).into();
        let own: Vec<_> = self.sent.extract_if(.., |sent| Some(sent.accepted.turn) == turn).collect();
        let waiting: Vec<_> = own.iter().filter_map(|sent| sent.request.as_ref()).collect();
        for request in &waiting {
            self.buffer += &response(request, reason.clone().map(|_| fields.clone()));
        }
        match reason {
            _ if is_past => return,
            // No answer to a prompt of its own tells it.
            Err(error) if self.peer.version == Version::V1 && waiting.is_empty() => self.notify(false, &error.message),
            Err(error) => fields["error"] = json!(error),
            Ok(_) => {}
        }
        if has_run || !own.is_empty() && self.running.is_none() {
            fields["state"] = "idle".into();
            self.state(fields);
        }
        // The thread goes back to its last good choices. Asking after every turn would start a daemon that was stopped.
        self.options_are_stale |= ending.outcome == Outcome::Failed;
    }
}
