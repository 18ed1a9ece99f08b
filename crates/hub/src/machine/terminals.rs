//! Commands that Segue runs for the agent, each under a keeper of its own.

use segue_acp::v1::{NewTerminal, TerminalVerb};
use segue_acp::{RequestId, RpcError, code};
use segue_keeper::{Exit, Report};
use segue_model::{Actor, Event};
use serde_json::{Value, json};

use super::Machine;
use super::callbacks::{Access, Served};
use crate::links::new_keeper_id;
use crate::state::{Leaving, Outbox, Process, Terminal, TerminalPlan};

const MAX_TERMINALS: usize = 64;
const MAX_WAITERS: usize = 64;
const DEFAULT_OUTPUT_LIMIT: u64 = 1 << 20;
const MAX_OUTPUT_LIMIT: u64 = 4 << 20;

/// A command that prints without end must not fill the disk. The agent still gets the end of its output.
const LOGGED_BYTES: u64 = 4 << 20;
const SIGKILL: i32 = 9;

/// The end of a terminal's output.
#[derive(Default)]
pub struct Screen {
    bytes: Vec<u8>,
    /// The offset just past `bytes`.
    end: u64,
}

impl Screen {
    /// From `offset` on, or from the oldest byte that is left.
    fn since(&self, offset: u64) -> &[u8] {
        &self.bytes[self.bytes.len().saturating_sub(self.end.saturating_sub(offset) as usize)..]
    }
}

impl Terminal {
    /// The output before this is never needed again, even by the next daemon.
    pub fn confirmable(&self) -> u64 {
        self.plan.process.offset.saturating_sub(self.plan.output_limit.max(1))
    }
}

impl Machine {
    pub(super) fn plan_terminal(&mut self, new: NewTerminal) -> Served<TerminalPlan> {
        let agent = self.live()?;
        let (inherited, cwd) = (agent.process.env, new.cwd.unwrap_or(agent.settings.cwd.clone()));
        let (cwd, _) = self.confine(Access::Run, &cwd)?;
        if !cwd.is_dir() {
            return Err(RpcError::new(code::NOT_FOUND, format!("Resource not found: {}", cwd.display())));
        }
        let mut env = self.envs.get(&inherited).cloned().unwrap_or_default();
        env.0.extend(new.env);
        let find =
            |program: &str| which::which_in(program, env.get("PATH"), &cwd).ok()?.into_os_string().into_string().ok();
        let words = || std::iter::once(&new.command).chain(&new.args).map(String::as_str);
        let (command, line) = match find(&new.command) {
            // Several agents send a whole shell line as the command, and write it for bash.
            None if new.args.is_empty() => {
                (vec![find("bash").unwrap_or("/bin/sh".into()), "-c".into(), new.command.clone()], new.command)
            }
            program => {
                let line = shlex::try_join(words()).map_err(|error| RpcError::new(code::INVALID_PARAMS, error))?;
                ([vec![program.unwrap_or(new.command)], new.args].concat(), line)
            }
        };
        let binary = self.hub.binary();
        let command = self.live()?.bounds.as_ref().map_or(command.clone(), |bounds| bounds.around(&binary, &command));
        // These would run a library of the agent's choosing before the sandbox is entered.
        let confined = self.live()?.bounds.is_some();
        env.0.retain(|name, _| !(confined && crate::sandbox::steers_loader(name)));
        let process = Process { keeper: new_keeper_id(), command, cwd, env: self.hold(env), offset: 0 };
        Ok(TerminalPlan {
            process,
            line,
            output_limit: new.output_limit.unwrap_or(DEFAULT_OUTPUT_LIMIT).min(MAX_OUTPUT_LIMIT),
        })
    }

    pub(super) fn open_terminal(&mut self, plan: TerminalPlan) -> Served {
        let turn = self.drafts.turn;
        let agent = self.live()?;
        if agent.terminals.len() >= MAX_TERMINALS {
            return Err(RpcError::new(
                code::INTERNAL,
                format!("{MAX_TERMINALS} terminals are open, which is the limit"),
            ));
        }
        agent.terminals_made += 1;
        agent.session.note_work();
        let (id, command) =
            (format!("terminal-{}-{}", turn.unwrap_or_default(), agent.terminals_made), Some(plan.line.clone()));
        let (exit_waiters, kill_waiters) = Default::default();
        agent.terminals.push(Terminal {
            id: id.clone(),
            plan,
            turn,
            exit: None,
            killed: false,
            lost: false,
            exit_waiters,
            kill_waiters,
        });
        self.drafts.push(
            Actor::Agent,
            Event::TerminalUpdate { terminal_id: id.clone(), command, output: None, exit_status: None },
        );
        Ok(json!({"terminalId": id}))
    }

    /// `None` when the answer has to wait for the command's end.
    pub(super) fn use_terminal(&mut self, request: &RequestId, id: &str, verb: TerminalVerb) -> Served<Option<Value>> {
        let unknown = || RpcError::new(code::NOT_FOUND, format!("Resource not found: terminal {id}"));
        let terminals = &mut self.state.agent.as_mut().ok_or_else(unknown)?.terminals;
        let at = terminals.iter().position(|terminal| terminal.id == id).ok_or_else(unknown)?;
        let terminal = &mut terminals[at];
        terminal.killed |= verb == TerminalVerb::Kill;
        let waiters = match (verb, &terminal.exit) {
            (TerminalVerb::Output, _) => {
                return Ok(Some(output(terminal, self.screens.get(id).unwrap_or(&Screen::default()))));
            }
            (TerminalVerb::Release, _) => {
                self.release_terminal(at);
                return Ok(Some(json!({})));
            }
            (TerminalVerb::WaitForExit, Some(exit)) => return Ok(Some(exit_status(exit))),
            (TerminalVerb::Kill, Some(_)) => return Ok(Some(json!({}))),
            (TerminalVerb::WaitForExit, None) => &mut terminal.exit_waiters,
            (TerminalVerb::Kill, None) => &mut terminal.kill_waiters,
        };
        if waiters.len() >= MAX_WAITERS {
            return Err(RpcError::new(
                code::INTERNAL,
                format!("{MAX_WAITERS} requests wait on {id}, which is the limit"),
            ));
        }
        waiters.push(request.clone());
        Ok(None)
    }

    pub(super) fn withdraw_waiter(&mut self, request: &RequestId) {
        let mut terminals = self.state.agent.iter_mut().flat_map(|agent| &mut agent.terminals);
        if terminals.any(|terminal| terminal.exit_waiters.extract_if(.., |waiter| waiter == request).count() > 0) {
            self.respond(request, Err(RpcError::new(code::CANCELLED, "Request cancelled")));
        }
    }

    pub(super) fn kill_terminals_of_turn(&mut self) {
        let terminals = self.state.agent.iter_mut().flat_map(|agent| &mut agent.terminals);
        terminals.filter(|terminal| terminal.turn == self.drafts.turn).for_each(|terminal| terminal.killed = true);
    }

    pub(super) fn release_terminals(&mut self) {
        (0..self.state.agent.as_ref().map_or(0, |agent| agent.terminals.len()))
            .rev()
            .for_each(|at| self.release_terminal(at));
    }

    fn release_terminal(&mut self, at: usize) {
        self.terminal_ended(at, Exit::Signal(SIGKILL));
        let Some(terminal) = self.state.agent.as_mut().map(|agent| agent.terminals.remove(at)) else { return };
        self.screens.remove(&terminal.id);
        if !terminal.lost {
            self.let_go(terminal.plan.process.keeper);
        }
    }

    pub(super) fn lose_terminal(&mut self, keeper: &str) {
        let Some((at, terminal)) = self.terminal_under(keeper) else { return };
        terminal.lost = true;
        self.terminal_ended(at, Exit::Signal(SIGKILL));
        self.let_go(keeper.to_owned());
    }

    fn let_go(&mut self, keeper: String) {
        self.state.leaving.push(Leaving { keeper, grace: 0, outbox: Outbox::default() });
    }

    fn terminal_under(&mut self, keeper: &str) -> Option<(usize, &mut Terminal)> {
        let mut terminals = self.state.agent.as_mut()?.terminals.iter_mut().enumerate();
        terminals.find(|(_, terminal)| terminal.plan.process.keeper == keeper && !terminal.lost)
    }

    pub(super) fn terminal_report(&mut self, keeper: &str, report: Report) {
        let Some((at, terminal)) = self.terminal_under(keeper) else { return };
        let id = terminal.id.clone();
        match report {
            Report::Output { offset, bytes, .. } => {
                let screen = self.screens.entry(id).or_default();
                screen.bytes.extend_from_slice(&bytes);
                screen.end = offset + bytes.len() as u64;
                self.log_output(at, false);
                self.state.agent.iter_mut().for_each(|agent| agent.session.heard = self.now);
            }
            Report::Exited(exit) => self.terminal_ended(at, exit),
            Report::Hello { .. } | Report::Stderr { .. } => {}
        }
    }

    /// Logs what is new on a terminal's screen. Half a character waits for its other half, unless this is the `last`.
    fn log_output(&mut self, at: usize, last: bool) {
        let Some(terminal) = self.state.agent.as_mut().and_then(|agent| agent.terminals.get_mut(at)) else { return };
        let Some(screen) = self.screens.get_mut(&terminal.id) else { return };
        let from = terminal.plan.process.offset;
        let new = screen.since(from);
        let unfinished = new.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let whole = &new[..new.len() - if last { 0 } else { unfinished }];
        terminal.plan.process.offset += whole.len() as u64;
        if from < LOGGED_BYTES && !whole.is_empty() {
            let mut text = String::from_utf8_lossy(whole).into_owned();
            if terminal.plan.process.offset >= LOGGED_BYTES {
                text += &format!("\n[Output past {} MiB is not logged.]\n", LOGGED_BYTES >> 20);
            }
            self.drafts.push(Actor::Agent, Event::TerminalOutputChunk { terminal_id: terminal.id.clone(), text });
        }
        let keep = terminal.plan.output_limit as usize + 4;
        if screen.bytes.len() > 2 * keep {
            screen.bytes.drain(..screen.bytes.len() - keep);
        }
    }

    fn terminal_ended(&mut self, at: usize, exit: Exit) {
        self.log_output(at, true);
        let terminal = self.state.agent.as_mut().and_then(|agent| agent.terminals.get_mut(at));
        let Some(terminal) = terminal.filter(|terminal| terminal.exit.is_none()) else { return };
        let (status, terminal_id) = (exit_status(&exit), terminal.id.clone());
        terminal.exit = Some(exit);
        let (waiting, killing) =
            (std::mem::take(&mut terminal.exit_waiters), std::mem::take(&mut terminal.kill_waiters));
        waiting.iter().for_each(|request| self.respond(request, Ok(status.clone())));
        killing.iter().for_each(|request| self.respond(request, Ok(json!({}))));
        self.drafts.push(
            Actor::Agent,
            Event::TerminalUpdate { terminal_id, command: None, output: None, exit_status: Some(status) },
        );
    }
}

fn exit_status(exit: &Exit) -> Value {
    match exit {
        Exit::Code(code) => json!({"exitCode": code, "signal": null}),
        Exit::Signal(_) => json!({"exitCode": null, "signal": exit.signal_name()}),
        // As a shell reports a command that it cannot find.
        Exit::NotStarted(_) => json!({"exitCode": 127, "signal": null}),
    }
}

fn output(terminal: &Terminal, screen: &Screen) -> Value {
    let start = screen.end.saturating_sub(terminal.plan.output_limit);
    let kept = screen.since(start);
    let cut_character = kept.iter().take(3).take_while(|byte| start > 0 && **byte & 0xC0 == 0x80).count();
    let text = match &terminal.exit {
        Some(Exit::NotStarted(why)) => format!("{}: {why}\n", terminal.plan.line).into(),
        _ => String::from_utf8_lossy(&kept[cut_character..]),
    };
    let mut reply = json!({"output": text, "truncated": start > 0});
    if let Some(exit) = &terminal.exit {
        reply["exitStatus"] = exit_status(exit);
    }
    reply
}
