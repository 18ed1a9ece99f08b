//! What the agent asks of the client.

use segue_acp::v1::Callback;
use segue_acp::{Fields, RequestId, RpcError, code};
use segue_model::{Action, Ask, excerpt};

use super::{Out, Session, Signal};
use crate::calls::tool_call_in;
use crate::lift::Lift;

impl Session {
    pub(super) fn serve(&mut self, id: RequestId, method: &str, params: &Fields, out: &mut Out) -> Option<Signal> {
        let served = match (method, Callback::parse(method, params)) {
            _ if self.is_former(params.text("sessionId").as_deref()) => {
                Err(RpcError::new(code::CANCELLED, "Request cancelled"))
            }
            ("session/request_permission", _) => Ok(self.permission(id.clone(), params, out)),
            ("elicitation/create", _) => elicitation(params).map(|ask| Signal::Elicitation(id.clone(), ask.into())),
            (_, Some(Ok(callback))) if self.offers(callback.needs()) => {
                if matches!(callback, Callback::Write { .. } | Callback::CreateTerminal(_)) {
                    self.evidence.tool_call(false);
                    self.calls.note_callback();
                }
                Ok(Signal::Callback(id.clone(), callback.into()))
            }
            (_, Some(Err(name))) => Err(malformed(name)),
            _ => Err(RpcError::new(code::METHOD_NOT_FOUND, "Method not found")),
        };
        served.inspect(|_| self.heard = out.now).map_err(|error| out.frames.push(segue_acp::error(&id, &error))).ok()
    }

    fn permission(&mut self, id: RequestId, params: &Fields, out: &mut Out) -> Signal {
        self.evidence.tool_call(false);
        let (ask, news) = self.calls.request(params, self.rules());
        if let Some(call) = tool_call_in(params).filter(|_| news) {
            self.messages.end_message();
            out.drafts.push_update(Lift { version: self.version, subagent: None }.tool_call(&call, self.rules()));
        }
        Signal::Permission(id, Box::new(ask))
    }

    /// Notes that a request was rejected. If its tool call completes all the same, that is unasked.
    pub fn note_rejection(&mut self, ask: &Ask) {
        self.evidence.rejected = true;
        self.calls.reject(ask);
    }

    /// Counts work that Segue did for the agent, so that a turn with nothing else to show is not empty.
    pub fn note_work(&mut self) {
        self.evidence.tool_call(true);
    }

    /// What to tell it about Segue's tools, if it can have them only through the shell.
    pub fn tools_by_shell(&self, env: &segue_model::Environment) -> Option<String> {
        let handing = crate::mcp::hand(env, &self.capabilities, self.version);
        let (own, _) = handing.own.filter(|(_, as_server)| !as_server)?;
        // Of an unknown agent it is not even known that it has a shell, so it is told only for the sake of a server.
        let is_worthwhile =
            self.preset.is_some() || !handing.unreachable.is_empty() || own["own"]["behind"].get(0).is_some();
        is_worthwhile.then(|| crate::own_tools::by_shell(&own, &handing.unreachable, env))
    }

    pub fn meter(&self) -> crate::Meter {
        self.tokens.meter()
    }

    /// Where this agent keeps its own notes.
    pub fn state(&self, env: &segue_model::Environment) -> Vec<std::path::PathBuf> {
        self.rules().state_in(env)
    }

    /// Whether this agent sets the variable for every command, to no effect on what runs.
    pub fn is_terminal_label(&self, variable: &str) -> bool {
        self.rules().terminal_labels.iter().any(|label| label == variable)
    }
}

fn malformed(name: &str) -> RpcError {
    RpcError::new(code::INVALID_PARAMS, format!("`{name}` is missing or malformed"))
}

fn elicitation(params: &Fields) -> Result<Ask, RpcError> {
    let message = excerpt(&params.text("message").unwrap_or_default());
    let (title, more) =
        message.split_once('\n').map_or((message.as_str(), None), |(title, more)| (title, Some(more.to_owned())));
    let ask = Ask {
        title: title.into(),
        description: more,
        tool_call_id: params.get("toolCallId"),
        action: Action::Question,
        ..Ask::yes_or_no("Accept", "Decline")
    };
    match params.text("mode").as_deref() {
        Some("url") => Ok(Ask { url: Some(params.get("url").ok_or_else(|| malformed("url"))?), ..ask }),
        Some("form") | None => {
            Ok(Ask { form: Some(params.get("requestedSchema").ok_or_else(|| malformed("requestedSchema"))?), ..ask })
        }
        Some(_) => Err(malformed("mode")),
    }
}
