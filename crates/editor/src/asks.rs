//! Asks, which go to the editor and stay in the inbox. The first answer counts, and the other place's is withdrawn.

use segue_acp::RpcError;
use segue_model::{Action, Answer, Ask, Command, ErrorKind, OptionKind, Scope};
use serde_json::{Value, json};

use crate::lower::code_block;
use crate::session::Session;

/// The options that save Segue's own rules, which hold for every agent.
const LASTING: [(&str, &str, Scope); 2] = [
    ("segue:thread", "Always in this thread", Scope::Thread),
    ("segue:project", "Always in this project", Scope::Project),
];

pub struct Asked {
    ask: Ask,
    is_put: bool,
    is_answered: bool,
    /// The tool call that was made up to show it.
    stand_in: Option<String>,
}

fn options_of(ask: &Ask) -> Vec<Value> {
    let saves_rules = !ask.always.is_empty();
    let own =
        ask.options.iter().filter(|option| !(saves_rules && option.kind == OptionKind::AllowAlways)).map(|option| {
            // An editor that approves by itself must not take an option of unknown effect for a yes.
            let kind = if option.kind == OptionKind::Other { OptionKind::RejectAlways } else { option.kind };
            json!({"optionId": option.option_id, "name": option.name, "kind": kind})
        });
    let rules = ask.always.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ");
    let lasting = LASTING.iter().filter(|_| saves_rules);
    own.chain(lasting.map(
        |(id, name, _)| json!({"optionId": id, "name": format!("{name}: {rules}"), "kind": OptionKind::AllowAlways}),
    ))
    .collect()
}

fn answer_in(result: &Value) -> Answer {
    match (result["outcome"]["optionId"].as_str(), result["action"] == "accept", result["content"].as_object()) {
        (Some(id), ..) => LASTING
            .iter()
            .find(|(own, ..)| *own == id)
            .map_or(Answer::Option(id.into()), |(.., scope)| Answer::Always(*scope)),
        (_, true, Some(fields)) if !fields.is_empty() => Answer::Form(fields.clone()),
        (_, true, _) => Answer::Approve,
        _ => Answer::Deny,
    }
}

impl Session {
    pub fn note_ask(&mut self, ask: Ask) {
        self.asks.push(Asked { ask, is_put: false, is_answered: false, stand_in: None });
    }

    /// Puts those to the editor that it has not had.
    pub fn put_asks(&mut self) {
        let mut asks = std::mem::take(&mut self.asks);
        asks.iter_mut().filter(|asked| !asked.is_put).for_each(|asked| self.put(asked));
        self.asks = asks;
    }

    fn put(&mut self, asked: &mut Asked) {
        let ask = &asked.ask;
        asked.is_put = true;
        let message = ask.description.iter().fold(ask.title.clone(), |title, more| format!("{title}\n{more}"));
        let (method, params) = match (&ask.form, &ask.url) {
            (Some(form), _) if self.peer.forms => (
                "elicitation/create",
                json!({"sessionId": *self.id, "mode": "form", "message": message, "requestedSchema": form}),
            ),
            (None, Some(url)) if self.peer.urls => (
                "elicitation/create",
                json!({"sessionId": *self.id, "mode": "url", "message": message, "elicitationId": ask.id, "url": url}),
            ),
            (None, _) if !ask.options.is_empty() => {
                let known = ask.tool_call_id.clone().filter(|id| self.lowering.knows_call(id));
                let kind = match ask.action {
                    Action::Read => "read",
                    Action::Write => "edit",
                    Action::Run => "execute",
                    _ => "other",
                };
                let mut call = json!({"toolCallId": known.clone().unwrap_or(format!("ask-{}", ask.id)), "title": ask.subject(), "kind": kind});
                if known.is_none() {
                    let said = ask.description.iter().chain(&ask.url).map(|text| code_block(text));
                    let changes: Vec<_> =
                        ask.paths.iter().map(|path| json!({"operation": "modify", "path": path})).collect();
                    let diff = ask.patch.iter().map(|text| json!({"type": "diff", "changes": changes, "patch": {"format": "git_patch", "text": text}}));
                    (call["status"], call["content"]) = ("pending".into(), said.chain(diff).collect());
                    call = self.lowering.tool_call(call);
                    self.update(&call);
                    call.as_object_mut().map(|fields| fields.remove("sessionUpdate"));
                    asked.stand_in = call["toolCallId"].as_str().map(Into::into);
                }
                (
                    "session/request_permission",
                    self.peer.version.permission_request(&self.id, call, ask.why.as_deref(), options_of(ask)),
                )
            }
            _ => {
                asked.is_answered = true;
                return self.point_to_inbox(&ask.id, &ask.title);
            }
        };
        self.send(segue_acp::request(format!("{}/ask/{}", self.id, ask.id), method, params));
    }

    fn point_to_inbox(&mut self, id: &str, why: &str) {
        self.notify(false, &format!("{why} It waits as {id} in `segue inbox` and in the web app."));
    }

    pub fn close_ask(&mut self, id: &str, is_allowed: bool) {
        let Some(asked) = self.asks.extract_if(.., |asked| asked.ask.id == id).next() else { return };
        if asked.is_put && !asked.is_answered {
            self.send(segue_acp::notification(
                "$/cancel_request",
                json!({"requestId": format!("{}/ask/{id}", self.id)}),
            ));
        }
        if let Some(call) = asked.stand_in {
            let update = self
                .lowering
                .tool_call(json!({"toolCallId": call, "status": if is_allowed { "completed" } else { "failed" }}));
            self.update(update);
        }
    }

    /// From the editor alone.
    pub fn withdraw_asks(&mut self) {
        Vec::from_iter(self.asks.iter().map(|asked| asked.ask.id.clone()))
            .iter()
            .for_each(|id| self.close_ask(id, false));
    }

    pub async fn answered(&mut self, request: &str, result: Result<Value, RpcError>) {
        let id = match request.split('/').collect::<Vec<_>>()[..] {
            [_, "ask", id] => id,
            [_, verb, id] => return self.file_answered(verb, id, result).await,
            _ => return,
        };
        let Some(asked) = self.asks.iter_mut().find(|asked| asked.ask.id == id && !asked.is_answered) else { return };
        asked.is_answered = true;
        let failure = match result {
            Ok(result) => {
                match self.client.command::<()>(Command::Answer { ask: id.into(), answer: answer_in(&result) }).await {
                    Err(error) if error.kind != ErrorKind::NotFound => error.message,
                    _ => return,
                }
            }
            Err(error) if error.code == segue_acp::code::CANCELLED => return,
            Err(error) => error.message,
        };
        self.point_to_inbox(id, &format!("The ask has no answer yet: {failure}."));
    }
}
