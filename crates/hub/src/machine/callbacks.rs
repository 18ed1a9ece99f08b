//! The agent's requests to use files and terminals, which never reach outside the thread's root.

use std::path::{Path, PathBuf};

use segue_acp::v1::{Callback, NewTerminal};
use segue_acp::{RequestId, RpcError, code};
use segue_model::{Action, Actor, Allow, Ask, Environment, Event, OnAsk};
use serde_json::{Value, json};

use super::Machine;
use crate::files;
use crate::state::{Deed, FileWrite, Grant, Granted, LiveAgent, Pending, PlannedWrite};

const MAX_OWED_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    Run,
}

impl Access {
    fn verb(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Run => "run a command in",
        }
    }
}

pub type Served<T = Value> = Result<T, RpcError>;

impl Machine {
    pub(super) fn on_callback(&mut self, request: RequestId, callback: Callback) {
        let served = match callback {
            Callback::Read { path, line, limit } => self.request_read(&request, &path, line, limit).map(|()| None),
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

    /// Where a path really leads, and the root that holds it. Only a person's yes to this very path, or a rule for it,
    /// leads further.
    pub(super) fn confine(&mut self, access: Access, path: &Path) -> Served<(PathBuf, PathBuf)> {
        let real = self.live()?.resolve(path);
        let transcript = access == Access::Read && real.as_ref().is_some_and(|real| self.is_transcript(real));
        let action = if access == Access::Read { Action::Read } else { Action::Write };
        let opened = access != Access::Run
            && real.as_ref().zip(self.rulebook()).is_some_and(|(real, book)| book.policy.opens(action, real));
        let agent = self.live()?;
        let roots = agent.roots();
        if let Some(real) = real.as_ref().filter(|real| !agent.bounds.as_ref().is_some_and(|bounds| bounds.hides(real)))
        {
            let approved = transcript
                || opened
                || agent.grants.iter().any(|grant| match &grant.what {
                    Granted::Read(granted) => access == Access::Read && granted == real,
                    Granted::Write(granted) => access != Access::Run && granted == real,
                    Granted::Command(_) => false,
                });
            if let Some(root) =
                segue_policy::within(&roots, real).map(|(root, _)| root).or(approved.then_some("/".as_ref()))
            {
                return Ok((real.clone(), root.to_owned()));
            }
        }
        let rule = format!("it is outside {}; --add-dir widens that", agent.settings.root.display());
        let subject = format!("{} {}", access.verb(), path.display());
        let error = RpcError::new(code::INVALID_PARAMS, format!("Permission denied: cannot {subject}: {rule}"));
        let unanswerable = access != Access::Read && agent.on_ask == OnAsk::Reject && agent.settings.allow < Allow::All;
        if let Some(turn) = self.state.turn.as_mut().filter(|_| unanswerable) {
            turn.rejected.get_or_insert_with(|| subject.clone());
        }
        // Agents look for their settings in many places, and a miss is not worth a line.
        if access != Access::Read || real.is_none_or(|real| real.exists()) {
            self.drafts.push(Actor::Rule, Event::Decision { subject, tool_call_id: None, allowed: false, rule });
        }
        Err(error)
    }

    fn request_read(
        &mut self,
        request: &RequestId,
        path: &Path,
        line: Option<usize>,
        limit: Option<usize>,
    ) -> Served<()> {
        let (real, root) = self.confine(Access::Read, path)?;
        // An editor may have a file that was never saved.
        if !self.hub.has_editor(&self.thread.id, false) {
            real.metadata().map_err(|error| failure("read", path, &error))?;
        }
        // An agent reads a file in order to edit it, and may read it more than once.
        let covers = |grant: &Grant| matches!(&grant.what, Granted::Read(path) | Granted::Write(path) if *path == real);
        let (granted, name) = (self.live()?.grants.iter().any(covers), real.display().to_string());
        let ask = Ask {
            title: format!("Read {name}"),
            action: Action::Read,
            paths: vec![path.display().to_string()],
            ..yes_or_no()
        };
        self.admit(Pending::new(request.clone(), ask, Deed::Read { root, path: real, line, limit }), granted);
        Ok(())
    }

    pub(super) fn read_file(&mut self, root: &Path, path: &Path, line: Option<usize>, limit: Option<usize>) -> Served {
        if self.live()?.outbox.bytes() > MAX_OWED_BYTES {
            let message = format!("over {} MiB of replies are still unread, which is the limit", MAX_OWED_BYTES >> 20);
            return Err(RpcError::new(code::INTERNAL, message));
        }
        self.check_unmoved(path)?;
        let content = files::read(root, path, line, limit).map_err(|error| failure("read", path, &error))?;
        Ok(json!({"content": content}))
    }

    /// Links may have changed while a person was deciding.
    pub(super) fn check_unmoved(&mut self, path: &Path) -> Served<()> {
        let moved = self.live()?.resolve(path).as_deref() != Some(path);
        if moved { Err(RpcError::new(code::INTERNAL, format!("{} has become a link", path.display()))) } else { Ok(()) }
    }

    fn request_write(&mut self, request: &RequestId, path: &Path, content: String) -> Served<()> {
        let (real, root) = self.confine(Access::Write, path)?;
        let agent = self.live()?;
        let granted = agent.take_grant(|granted| matches!(granted, Granted::Write(path) if *path == real));
        let (title, paths) = (format!("Write {}", real.display()), vec![real.display().to_string()]);
        let (mut ask, write) =
            (Ask { title, action: Action::Write, paths, ..yes_or_no() }, FileWrite { root, path: real, content });
        ask.patch = (!granted && self.judge(&ask).effect() == segue_model::Effect::Ask).then(|| change(&write));
        self.admit(Pending::new(request.clone(), ask, Deed::Write(write)), granted);
        Ok(())
    }

    pub(super) fn plan_write(&mut self, request: RequestId, write: FileWrite) {
        if let Some(agent) = &mut self.state.agent {
            agent.writes.push(PlannedWrite { request, patch: change(&write), write });
        }
    }

    /// Carries out the writes that are planned, and tells whether there were any. That follows their commit, unless
    /// the agent has gone on without waiting for the reply, since nothing may overtake them.
    pub fn write_files(&mut self) -> bool {
        let writes = self.state.agent.as_mut().map(|agent| std::mem::take(&mut agent.writes)).unwrap_or_default();
        let any = !writes.is_empty();
        for PlannedWrite { request, write, patch } in writes {
            let result = self.write_file(write, patch);
            self.respond(&request, result);
        }
        any
    }

    fn write_file(&mut self, FileWrite { root, path, content }: FileWrite, patch: String) -> Served {
        self.check_unmoved(&path)?;
        let env = self.live()?.process.env;
        let umask = self.envs.get(&env).and_then(Environment::umask);
        files::write(&root, &path, &content, umask, &self.thread.id)
            .map_err(|error| failure("write", &path, &error))?;
        self.note_written(path, patch)
    }

    pub(super) fn note_written(&mut self, path: PathBuf, patch: String) -> Served {
        self.live()?.session.note_work();
        self.drafts.push(Actor::Agent, Event::FileWritten { path, patch });
        Ok(json!({}))
    }

    fn request_terminal(&mut self, request: &RequestId, new: NewTerminal) -> Served<()> {
        let is_usual = |name: &str, value: &str| {
            self.state.agent.as_ref().is_some_and(|agent| {
                agent.session.is_terminal_label(name)
                    || self.envs.get(&agent.process.env).and_then(|env| env.get(name)) == Some(value)
            })
        };
        let changed = new.env.iter().filter(|(name, value)| !is_usual(name, value));
        let variables: Vec<_> = changed.map(|(name, _)| name.clone()).collect();
        let description = (!variables.is_empty()).then(|| format!("It sets {}.", variables.join(", ")));
        let plan = self.plan_terminal(new)?;
        let agent = self.live()?;
        let roots = agent.roots();
        let inside = |dir: &str| {
            files::resolve(&plan.process.cwd, dir.as_ref())
                .is_some_and(|dir| segue_policy::within(&roots, &dir).is_some())
        };
        let same = |line: &str| segue_policy::same_command(line, &plan.line, &inside);
        let granted = agent.take_grant(|granted| matches!(granted, Granted::Command(line) if same(line)));
        let (title, cwd) =
            (format!("Run a command in {}", plan.process.cwd.display()), Some(plan.process.cwd.display().to_string()));
        let ask = Ask {
            title,
            action: Action::Run,
            command: Some(plan.line.clone()),
            cwd,
            variables,
            description,
            ..yes_or_no()
        };
        self.admit(Pending::new(request.clone(), ask, Deed::Run(plan.into())), granted);
        Ok(())
    }
}

/// What a write would change, as a patch.
pub fn change(FileWrite { root, path, content }: &FileWrite) -> String {
    let before = files::read(root, path, None, None).ok();
    segue_model::patch_excerpt(&segue_agents::unified_diff(&path.to_string_lossy(), before.as_deref(), content))
}

fn yes_or_no() -> Ask {
    Ask::yes_or_no("Allow", "Reject")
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
