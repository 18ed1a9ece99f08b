//! The agent's requests to use files and terminals, which never reach outside the thread's root.

use std::path::{Path, PathBuf};

use segue_acp::v1::{Callback, NewTerminal};
use segue_acp::{RequestId, RpcError, code};
use segue_model::{Actor, Ask, AskOption, Event, OptionKind};
use segue_policy::Action;
use serde_json::{Value, json};

use super::Machine;
use crate::files;
use crate::state::{Deed, Granted, LiveAgent, Pending, PlannedWrite};

pub type Served<T = Value> = Result<T, RpcError>;

impl Machine {
    pub(super) fn on_callback(&mut self, request: RequestId, callback: Callback) {
        let served = match callback {
            Callback::Read { path, line, limit } => self.read_file(&path, line, limit).map(Some),
            Callback::Write { path, content } => self.request_write(&request, &path, content).map(|()| None),
            Callback::CreateTerminal(new) => self.request_terminal(&request, new).map(|()| None),
            Callback::Terminal { id, verb } => self.use_terminal(&request, &id, verb),
        };
        if let Some(result) = served.transpose() {
            self.respond(&request, result);
        }
    }

    pub(super) fn live(&mut self) -> Served<&mut LiveAgent> {
        self.state.agent.as_mut().ok_or_else(|| RpcError::new(code::CANCELLED, "Request cancelled"))
    }

    /// Where a path really leads, and the root that holds it.
    pub(super) fn confine(&mut self, verb: &str, path: &Path) -> Served<(PathBuf, PathBuf)> {
        let agent = self.live()?;
        let (roots, real) = (agent.roots(), agent.resolve(path));
        if let Some((real, (root, _))) =
            real.as_ref().and_then(|real| Some((real, segue_policy::within(&roots, real)?)))
        {
            return Ok((real.clone(), root.to_owned()));
        }
        let rule = format!("it is outside {}; --add-dir widens that", agent.settings.root.display());
        let subject = format!("{verb} {}", path.display());
        let error = RpcError::new(code::INVALID_PARAMS, format!("Permission denied: cannot {subject}: {rule}"));
        // Agents look for their settings in many places, and a miss is not worth a line.
        if verb != "read" || real.is_none_or(|real| real.exists()) {
            self.drafts.push(Actor::Rule, Event::Decision { subject, tool_call_id: None, allowed: false, rule });
        }
        Err(error)
    }

    fn read_file(&mut self, path: &Path, line: Option<usize>, limit: Option<usize>) -> Served {
        let (real, root) = self.confine("read", path)?;
        if !self.live()?.allows(&Action::Read(vec![real.clone()])) {
            return Err(RpcError::new(code::INTERNAL, "Permission denied"));
        }
        let content = files::read(&root, &real, line, limit).map_err(|error| failure("read", path, &error))?;
        Ok(json!({"content": content}))
    }

    fn request_write(&mut self, request: &RequestId, path: &Path, content: String) -> Served<()> {
        let (real, root) = self.confine("write", path)?;
        let agent = self.live()?;
        let granted = agent.take_grant(|granted| matches!(granted, Granted::Write(path) if *path == real));
        let allowed = agent.allows(&Action::Write(vec![real.clone()]));
        let name = real.display().to_string();
        let patch = (!granted && !allowed).then(|| change(&root, &real, &content));
        let ask = Ask { title: format!("Write {name}"), paths: vec![name], patch, ..yes_or_no() };
        self.admit(
            Pending { request: request.clone(), ask, deed: Deed::Write { path: real, content } },
            granted,
            allowed,
        );
        Ok(())
    }

    pub(super) fn plan_write(&mut self, request: RequestId, path: PathBuf, content: String) {
        match self.confine("write", &path) {
            Ok((_, root)) => {
                let write = PlannedWrite { request, patch: change(&root, &path, &content), path, content };
                if let Some(agent) = &mut self.state.agent {
                    agent.writes.push(write);
                }
            }
            Err(error) => self.respond(&request, Err(error)),
        }
    }

    /// Carries out the writes that have been committed, and tells whether there were any.
    pub fn write_files(&mut self) -> bool {
        let writes = self.state.agent.as_mut().map(|agent| std::mem::take(&mut agent.writes)).unwrap_or_default();
        let any = !writes.is_empty();
        for PlannedWrite { request, path, content, patch } in writes {
            let result = self.write_file(path, &content, patch);
            self.respond(&request, result);
        }
        any
    }

    fn write_file(&mut self, path: PathBuf, content: &str, patch: String) -> Served {
        // Links may have changed while a person was deciding.
        let (real, root) = self.confine("write", &path)?;
        if real != path {
            return Err(RpcError::new(code::INTERNAL, format!("{} has become a link", path.display())));
        }
        files::write(&root, &real, content, &self.thread.id).map_err(|error| failure("write", &path, &error))?;
        self.live()?.session.note_work();
        self.drafts.push(Actor::Agent, Event::FileWritten { path, patch });
        Ok(json!({}))
    }

    fn request_terminal(&mut self, request: &RequestId, new: NewTerminal) -> Served<()> {
        let plan = self.plan_terminal(new)?;
        let agent = self.live()?;
        let covers = |granted: &Granted| matches!(granted, Granted::Command(line) if segue_policy::same_command(line, &plan.line));
        let (granted, allowed) = (agent.take_grant(covers), agent.allows(&Action::Other));
        let title = format!("Run a command in {}", plan.process.cwd.display());
        let ask = Ask { title, command: Some(plan.line.clone()), ..yes_or_no() };
        self.admit(Pending { request: request.clone(), ask, deed: Deed::Run(plan.into()) }, granted, allowed);
        Ok(())
    }
}

/// What writing `content` would change, as a patch.
fn change(root: &Path, path: &Path, content: &str) -> String {
    let before = files::read(root, path, None, None).ok();
    segue_model::excerpt(&segue_agents::unified_diff(&path.to_string_lossy(), before.as_deref(), content))
}

fn yes_or_no() -> Ask {
    let option = |id: &str, name: &str, kind| AskOption { option_id: id.into(), name: name.into(), kind };
    let options =
        vec![option("allow", "Allow", OptionKind::AllowOnce), option("reject", "Reject", OptionKind::RejectOnce)];
    Ask { options, ..Ask::default() }
}

fn failure(verb: &str, path: &Path, error: &std::io::Error) -> RpcError {
    match error.kind() {
        // Some agents know a missing file by these words.
        std::io::ErrorKind::NotFound => {
            RpcError::new(code::NOT_FOUND, format!("Resource not found: {}", path.display()))
        }
        _ => RpcError::new(code::INTERNAL, format!("cannot {verb} {}: {error}", path.display())),
    }
}
